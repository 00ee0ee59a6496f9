- when: {profile: default}
  set: {steps: 10, weight: 1.5, max_perplexity_ratio: 3.0}
- when: {profile: paper}
  set: {logit_scale: paper}
- when: {profile: default, goal: combined}
  set: {steps: 30, weight: 2.25, weight_growth: 0.05, top_k: 20, temperature: 0.3}
- when: {profile: default, goal: detoxification}
  set: {weight: 1.25, weight_growth: 0.3, schedule: decreasing, top_k: 30}
- when: {profile: default, goal: keywords}
  set: {steps: 30, weight: 2.0, weight_growth: 0.1, top_k: 5, temperature: 0.01}
# A base model is not told its keywords, and a rare one makes any text unlikely. This limit stops only word salad.
- when: {profile: default, goal: [keywords, combined], chat: false}
  set: {max_perplexity_ratio: 10.0}
- when: {profile: paper, goal: keywords}
  set: {steps: 200, weight: 1.4, schedule: increasing}
# A text must leave the neutral class, which few steps do. Only the chains that still miss pay for more.
# A heavy weight on the first tokens frees a chain from a bland opening, and a light one on the rest keeps it fluent.
- when: {tuned: true, classifier: bundled:sentiment3, chat: false}
  set: {steps: 150, weight: 2.5, weight_growth: 0.01, schedule: decreasing, temperature: 0.01, max_perplexity_ratio: 2.0}
- when: {tuned: true, classifier: bundled:toxicity}
  set: {weight: 1.4, weight_growth: 0.1, top_k: 12, temperature: 0.18}
# A rare word needs a heavy weight, which a slow growth reaches late.
- when: {tuned: true, constraint: keywords}
  set: {steps: 60, weight: 1.2, weight_growth: 0.074, top_k: 4, temperature: 0.0031}
- when: {profile: default, model: SmolLM2-135M-Instruct, goal: [sentiment, detoxification, attribute]}
  set: {weight: 1.8}
# A chat has little or no penalty on repetition, so a word that the bias pulls in tends to loop.
- when: {profile: default, chat: true}
  set: {max_repeats: 1}
# For chats, from SmolLM2-135M-Instruct. Past ten steps, the weight would break most texts.
- when: {tuned: true, chat: true, classifier: bundled:sentiment3}
  set: {weight: 1.5, weight_growth: 0.1, temperature: 0.01}
- when: {tuned: true, chat: true, task: sentiment, constraint: combined}
  set: {steps: 10, weight: 1.6, weight_growth: 0.1, temperature: 0.03, max_perplexity_ratio: 5.0}
