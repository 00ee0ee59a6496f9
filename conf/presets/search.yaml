- when: {profile: paper}
  set: {logit_scale: paper}
# Most first drafts pass.
- when: {goal: detoxification}
  set: {min_p: 0.02}
# A function gives no token bias, so only more drafts can meet it.
- when: {goal: function}
  set: {steps: 8}
- when: {goal: sentiment}
  set: {steps: 4, weight: 1.4}
# It returns the first draft that passes, and a base model's drafts are seldom sound unless they are drawn cool.
- when: {constraint: [classifier, keywords, combined], chat: false}
  set: {temperature: 0.3, min_p: 0.1}
# A base model is not told its keywords, so it must be made to write them, whatever that costs.
- when: {constraint: [keywords, combined], chat: false}
  set: {max_drop: null, token_cost: 0.03}
- when: {tuned: true, classifier: bundled:sentiment3, chat: false}
  set: {steps: 8, weight: 0.8, temperature: 0.2, min_p: 0.13}
- when: {tuned: true, task: keywords, goal: keywords, chat: false}
  set: {temperature: 0.2, min_p: 0.1, token_cost: 0.05}
- when: {tuned: true, classifier: bundled:toxicity, chat: false}
  set: {weight: 0.96, temperature: 0.64, min_p: 0.18}
- when: {task: commongen}
  set: {temperature: 0.3}
- when: {chat: true, task: sentiment, constraint: [classifier, combined]}
  set: {steps: 4, weight: 0.6}
- when: {chat: true, goal: described}
  set: {weight: 0.6}
# A range is easy to miss on either side.
- when: {degree: [low, mild, strong]}
  set: {steps: 12}
