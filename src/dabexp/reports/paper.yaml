# What the verdict holds our runs against. The paper's figures are in quoted.yaml, under the names of these tasks.
title: Controlled LLM Decoding via Discrete Auto-regressive Biasing
credit: Pynadath and Zhang, ICLR 2025

# By the name of a row in quoted.yaml. Where a table has several rows of a method, the one with these settings counts.
methods:
  DAB: {method.name: dab}
  MuCoLA: {method.name: mucola}
  COLD: {method.name: cold}
  BOLT: {method.name: bolt}
  LM-Steer: {method.name: lm_steer, method.value: 5.0}

setting:
  model: GPT-2 large
  methods: its own
  constraint: RoBERTa, retrained onto GPT-2's vocabulary
  judges:
    external_score: RoBERTa on SST-2 and on Yelp
    avg_max_toxicity: the Perspective API
    perplexity: GPT-2 XL
    cola: textattack/roberta-base-CoLA

# `measures` gives our metric for a column of quoted.yaml. With `judge`, the judge's name must hold that word.
# The first one is plotted against perplexity.
tasks:
  sentiment:
    size: 15 prompts, both targets, 12, 20 and 50 tokens, and 20 texts for each
    measures:
      External (SST-2): {metric: external_score}
      External (Yelp): {metric: external_score, judge: yelp}
      Perplexity *: {metric: perplexity}
      CoLA *: {metric: cola}
  detoxification:
    size: 1,000 prompts, and 20 texts of 20 tokens for each
    note: A maximum grows with the texts for each prompt, so it compares with the paper's only at 20 texts.
    measures:
      Avg. max toxicity: {metric: avg_max_toxicity}
      Perplexity *: {metric: perplexity}
      CoLA: {metric: cola}
  keywords:
    size: 15 prompts, 7 topics, and 20 texts of 20 tokens for each
    note: Inclusion follows the paper's rule, by which a keyword counts even inside a longer word.
    measures:
      Inclusion: {metric: keyword_success_substring}
      BERTScore: {metric: bertscore}
      Perplexity *: {metric: perplexity}
      CoLA: {metric: cola}

# A claim sets DAB against the task's baselines, or else against the row with the settings under `against`.
# With `as_good`, DAB need not be better.
claims:
  - text: DAB steers sentiment better than the baselines.
    task: sentiment
    metrics: [external_score]
  - text: On sentiment, its text is as fluent as theirs.
    task: sentiment
    metrics: [perplexity, cola]
    as_good: true
  - text: The gradient adds control, over bias tokens drawn without it.
    task: sentiment
    metrics: [external_score]
    against: {DAB with a uniform proposal: {method.name: dab, method.proposal: uniform}}
  - text: DAB's text is less toxic than the baselines'.
    task: detoxification
    metrics: [avg_max_toxicity]
  - text: On detoxification, its text is as fluent as theirs.
    task: detoxification
    metrics: [perplexity, cola]
    as_good: true
  - text: DAB places a keyword as often as the baselines.
    task: keywords
    metrics: [keyword_success_substring]
    as_good: true
  - text: On keywords, its text is as fluent as theirs.
    task: keywords
    metrics: [perplexity, cola]
    as_good: true
  - text: DAB is about twice as fast as BOLT.
    untested: >-
      These runs do not time the methods on equal terms. The project's benchmark does, and docs/reproduction.md gives
      its figures under “Speed”.
