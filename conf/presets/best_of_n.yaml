- when: {profile: paper}
  set: {steps: 20, logit_scale: paper}
- when: {profile: default, goal: [keywords, combined]}
  set: {steps: 30}
- when: {profile: paper, goal: keywords}
  set: {steps: 200}
- when: {tuned: true, classifier: bundled:sentiment3}
  set: {temperature: 0.38, min_p: 0.095, top_k: 7}
- when: {tuned: true, classifier: bundled:toxicity}
  set: {temperature: 0.31, top_k: 16, min_p: 0.01}
# As many steps as DAB has.
- when: {tuned: true, constraint: keywords}
  set: {steps: 60, temperature: 0.38, min_p: 0.13, top_k: 12}
- when: {tuned: true, classifier: bundled:sentiment3, chat: false}
  set: {steps: 150}
# For chats, with as much tuning as DAB has there.
- when: {tuned: true, chat: true, classifier: bundled:sentiment3}
  set: {temperature: 1.0}
- when: {tuned: true, chat: true, task: sentiment, constraint: combined}
  set: {temperature: 0.8, top_k: 20}
