- when: {profile: paper}
  set: {logit_scale: paper}
