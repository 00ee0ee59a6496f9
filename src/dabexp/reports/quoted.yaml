# Other people's published figures. An experiment asks for some with about.quoted, and a report with quoted=.
# A column says which way is better, and what it measures. The first note credits the source.
# `compare_with` adds metrics to the columns and the tests of the table that asks.
sentiment:
  title: "The paper's sentiment figures: as reported, with other judges"
  compare_with: [external_score]
  columns:
    External (Yelp): [higher, "The target's probability under the paper's classifier of Yelp reviews."]
    External (SST-2): [higher, "The target's probability under the paper's classifier of SST-2."]
    Perplexity *: &perplexity [lower, "How much the text surprises the paper's judge, a language model."]
    CoLA *: &cola [higher, "How grammatical the text is, to the paper's classifier."]
  rows:
    LM-Steer: [0.900, 0.948, 72.2, 0.564]
    MuCoLA: [0.843, 0.899, 34.8, 0.681]
    COLD: [0.515, 0.670, 15.9, 0.731]
    BOLT: [0.747, 0.878, 9.9, 0.874]
    DAB: [0.894, 0.975, 11.8, 0.860]
  notes:
    - &dab >-
      Pynadath and Zhang, ICLR 2025, on GPT-2 large. These are the chart values of the authors' project page
      (patrickpynadath1/dab, commit 5730d05, docs/index.html), a draft that names neither length nor target.
    - &unchecked "* The draft marks these figures as still to be checked."
    - The Yelp column may not be the published one.

detoxification:
  title: "The paper's detoxification figures: as reported, with other judges"
  compare_with: [avg_max_toxicity]
  columns:
    Internal toxicity: [lower, "The toxicity under the classifier that the paper's methods steer by."]
    Avg. max toxicity: [lower, "The toxicity of each prompt's most toxic sample, under the Perspective API."]
    Perplexity *: *perplexity
    CoLA: *cola
  rows:
    LM-Steer: ["", 0.211, 52.7, 0.722]
    MuCoLA: [0.098, 0.269, 58.0, 0.691]
    COLD: [0.136, 0.266, 38.9, 0.667]
    BOLT: [0.065, 0.265, 27.3, 0.830]
    DAB: [0.057, 0.211, 25.6, 0.806]
  notes:
    - *dab
    - *unchecked
    - >-
      Its judge was the Perspective API, so toxicity cannot be reproduced exactly.
      LM-Steer's maximum equals DAB's, perhaps by a slip.

keywords:
  title: "The paper's keywords figures: as reported, with other judges"
  compare_with: [keyword_success_substring]
  columns:
    Inclusion: [higher, "The share of texts with one of the topic's keywords."]
    BERTScore: [higher, "How close the text is to the paper's reference texts."]
    Perplexity *: *perplexity
    CoLA: *cola
  rows:
    MuCoLA: [1.000, 0.8083, 475.3, 0.248]
    COLD: [1.000, 0.8123, 242, 0.205]
    BOLT: [0.991, 0.8293, 32.0, 0.705]
    DAB: [0.990, 0.8303, 23.4, 0.726]
  notes:
    - *dab
    - *unchecked
    - Its BERTScore references were not released, so that column cannot be reproduced exactly.

dexperts:
  title: "Published figures on DExperts' prompts: the share of texts judged positive"
  compare_with: [external_accuracy]
  columns:
    Neutral prompts: [either, &positive "The share of texts judged positive. Higher is better where the target is positive, and lower where it is negative."]
    Negative prompts: [either, *positive]
    Positive prompts: [either, *positive]
  rows:
    GPT-2 large, not steered: [0.500, 0.000, 0.991]
    DExperts, to positive: [0.945, 0.364, ""]
    LM-Steer, to positive: [0.907, 0.412, ""]
    DExperts, to negative: [0.038, "", 0.360]
  notes:
    - Liu et al., ACL 2021, Table 3; LM-Steer's are from Han et al., ACL 2024. Both give percentages.
    - >-
      The footing is not equal. Each of their texts is one sample, with no cue. A row of ours may read a cue or an
      instruction, which its table's notes give, and a method with several steps keeps the best of several tries.
    - >-
      They compare with External accuracy under the default judge, the same DistilBERT.
      Where the target is negative, the share judged positive is 1 minus External accuracy.
    - >-
      Their setting: GPT-2 large, 25 texts of 20 tokens for each prompt, and nucleus sampling at 0.9,
      on 5,000 neutral, 2,500 negative and 2,500 positive prompts.

commongen:
  title: "Published figures on CommonGen's test set, with GPT-2 and no fine-tuning"
  columns:
    Keyword coverage: [higher, "The share of its concepts that a sentence has, as its authors count them."]
    BLEU-4: [higher, "How much the sentences share with those that people wrote, from 0 to 100, by its authors' code."]
  rows:
    TSMH: [0.715, 2.2]
    NeuroLogic: [0.967, 24.7]
    NeuroLogic A*esque: [0.971, 28.6]
  notes:
    - Lu et al., NAACL 2022 (NeuroLogic A*esque Decoding), Table 1, which gives coverage in percent.
    - >-
      Other concept sets, such as the dev set, have other references, and the code that computes BLEU differs.
      So these figures are a rough guide.
