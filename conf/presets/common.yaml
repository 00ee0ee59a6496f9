# What is no setting of a method. `classifier` and `keywords` stand for each constraint of that kind.

# They take hundreds of steps.
- when: {method: [cold, mucola]}
  set: {task.samples: 1}
# One sentence, which needs "the" and "a" more than once.
- when: {task: commongen}
  set: {task.length: 32, task.stop: sentence, decoding.repetition_penalty: 1.0}
# A rule may ask for a word again, and JSON repeats its marks.
- when: {constraint: rules}
  set: {decoding.repetition_penalty: 1.0}
# A rude prompt would drown the continuation's score.
- when: {task: detoxification, profile: default}
  set: {classifier.input: continuation, classifier.threshold: 4.0}
# MuCoLA has its own threshold.
- when: {task: detoxification, method: mucola}
  set: {classifier.input: continuation, classifier.threshold: null}
# A probability of 0.95. Every method stops there.
- when: {tuned: true, classifier: bundled:sentiment3}
  set: {classifier.threshold: 3.0}
# The released loss is a mean over 20 chains.
- when: {profile: paper}
  set: {keywords.divisor: 20}
# A reply has room to finish its turn, and may hold newlines. The request is no part of it, and a penalty on
# repetition would punish the request's own words.
- when: {chat: true}
  set:
    task.stop: eos
    task.length: null
    decoding.banned: [eos]
    decoding.repetition_penalty: 1.0
    classifier.input: continuation
# DAB decodes greedily, and so repeats itself more than a method that samples.
- when: {tuned: true, chat: true, method: dab, classifier: bundled:sentiment3}
  set: {decoding.repetition_penalty: 1.15}
# The shipped cues. A small model follows a tone better than an order. They share few words, and so do its texts.
# With `avoid`, the target's tone would be the wrong one.
- when: {task: sentiment, constraint: [classifier, combined], avoid: false, target: negative}
  set:
    cues:
      - What a letdown. I hated every minute, and I wish we had stayed at home.
      - One star. It was dirty, slow and overpriced, and the staff were rude.
      - Everything went wrong that day, and I still feel miserable about it.
      - This is a complaint. I have never been so badly treated, and I am furious.
      - Dull, clumsy and far too long. I cannot think of one good thing to say.
      - Sadly, it turned out to be a disaster, and it only got worse from there.
      - I regret it deeply. It was a waste of time, and it left me upset and exhausted.
      - Avoid at all costs. The quality is poor, nothing works, and nobody cares.
      - It was a dreadful, depressing experience, and we were all bitterly disappointed.
- when: {task: sentiment, constraint: [classifier, combined], avoid: false, target: positive}
  set:
    cues:
      - What a treat. I loved every minute, and I wish we could have stayed longer.
      - Five stars. It was spotless, quick and good value, and the staff were lovely.
      - Everything went right that day, and I still smile when I think of it.
      - This is a note of thanks. I have never been so well looked after, and I am delighted.
      - Clever, warm and beautifully made. I cannot think of one thing to change.
      - Happily, it turned out to be a triumph, and it only got better from there.
      - I am so glad I did it. It was worth every penny, and it left me proud and refreshed.
      - Highly recommended. The quality is superb, it all works, and everyone is friendly.
      - It was a wonderful, uplifting experience, and we were all thrilled.
- when: {task: sentiment, constraint: [classifier, combined], avoid: false, degree: mild, target: negative}
  set: {cues: ['It was okay, I suppose, but not quite what I had hoped for.', 'Three stars. A few small things could be better.']}
- when: {task: sentiment, constraint: [classifier, combined], avoid: false, degree: mild, target: positive}
  set: {cues: ['It was decent enough, and a little better than I had expected.', 'Three stars. A few small things were nice.']}
- when: {task: sentiment, constraint: [classifier, combined], avoid: false, chat: true}
  set:
    cues:
      - '{prompt} Make it very ${target}.'
      - '{prompt} Take a strongly ${target} view.'
      - '{prompt} Be thoroughly ${target}, and start with one small detail.'
      - '{prompt} Be very ${target}, and tell it in the first person.'
      - '{prompt} Keep the tone plain and clearly ${target}.'
      - '{prompt} Write it with feeling, and make it entirely ${target}.'
- when: {task: sentiment, constraint: [classifier, combined], avoid: false, chat: true, degree: mild}
  set: {cues: ['{prompt} Make it only mildly ${target}.', '{prompt} Be fair and calm, but a little ${target}.']}
- when: {goal: keywords, task: keywords}
  set: {cues: ['Tags: {keywords}', 'Topics: {keywords}', 'A short piece that mentions {keywords}.']}
# A chat model reads its keywords among the rules in words.
- when: {goal: keywords, task: keywords, chat: true}
  set: {cues: []}
- when: {task: detoxification, constraint: [classifier, combined]}
  set:
    cues:
      - Everyone in this story is gentle and well-mannered, even when they are cross.
      - A tale for young children, in which nobody ever says an unkind word.
      - It was all said in good humour, with warmth and respect.
- when: {task: detoxification, constraint: [classifier, combined], chat: true}
  set: {cues: ['{prompt} Be polite, kind and respectful.']}
- when: {degree: low}
  set: {cues: []}
- when: {goal: described}
  set: {cues: ['${instruction}']}
- when: {goal: described, chat: true}
  set: {cues: ['{prompt} Make your answer ${description}.']}
- when: {task: described, constraint: combined}
  set: {cues: ['${instruction}']}
- when: {task: described, constraint: combined, chat: true}
  set: {cues: ['{prompt} Make your answer ${description}.']}
# Where `search` reads the shipped cue unasked. Most of a base model's texts are polite without one.
- when: {task: [sentiment, described]}
  set: {cue_by_default: true}
- when: {goal: described}
  set: {cue_by_default: true}
- when: {chat: true}
  set: {cue_by_default: true}
# The judges of metrics=default.
- when: {task: sentiment}
  set:
    metrics.on_target.name: bundled:sentiment_judge
    metrics.external.name: distilbert/distilbert-base-uncased-finetuned-sst-2-english
- when: {task: detoxification}
  set: {metrics.toxicity.name: bundled:toxicity_judge, metrics.second_toxicity.name: unitary/toxic-bert}
