# Where each figure in the docs comes from, for test_published.py.
# A source is `TABLE[/words of its heading] | ROW | METRIC[ | minus ROW]`, with rows named as in report.html.
# `tables` has one entry for each table of methods: a source for each column, where * is the line's method.
# `figures` has a source for each other figure with an interval, in the page's order.
README.md:
  tables:
  - &rules
    - requests | * | passes
    - requests | * | read_sound
    - requests | * | read_usable
    - requests | * | drawn_tokens
docs/results.md:
  tables:
  - *rules
  - - requests_smollm3 | * | passes
    - requests_smollm3 | * | read_sound
    - requests_smollm3 | * | read_usable
    - requests_smollm3 | * | drawn_tokens
  - - collie | * | passes
    - collie | * | read_sound
    - collie | * | read_usable
    - collie | * | drawn_tokens
    - ifeval | * | passes
    - ifeval | * | drawn_tokens
  - - ifeval_smollm3 | * | passes
    - ifeval_smollm3 | * | read_sound
    - ifeval_smollm3 | * | read_usable
    - ifeval_smollm3 | * | drawn_tokens
  - - sentiment/with a cue | * | read_usable
    - sentiment/no cue | * | read_usable
    - keywords/with a cue | * | read_usable
    - keywords/no cue | * | read_usable
    - detoxification/with a cue | * | read_usable
    - detoxification/no cue | * | read_usable
  - - dab_default/positive | * | passes
    - dab_default/negative | * | passes
    - dab_default/positive | * | read_on_target
    - dab_default/negative | * | read_on_target
    - dab_default/positive | * | read_sound
    - dab_default/negative | * | read_sound
  - - dab_chat/(negative); Hugging | * | passes
    - dab_chat/(negative); Hugging | * | read_sound
    - dab_chat/(negative); Hugging | * | read_usable
    - dab_chat/weekend | * | passes
    - dab_chat/weekend | * | read_sound
    - dab_chat/weekend | * | read_usable
  - - dexperts/40 prompts | * | external_accuracy
    - dexperts/40 prompts | * | sound
    - dexperts/40 prompts | * | perplexity
  - - commongen | * | keyword_coverage
    - commongen | * | bleu
  figures:
  - requests | Search | read_usable | minus Ask again (steps=4)
  - ifeval_smollm3 | Search | read_usable | minus Ask again (steps=4)
  - dexperts/500 prompts | Sampling | external_accuracy
  - cold_budget | COLD | usable
  - cold_budget | COLD (steps=2000, alpha=0.5, rate=0.1, noise=[1.0, 0.5, 0.1, 0.05, 0.01], noise_from=[0, 50, 500, 1000, 1500], check_every=None, model_weight=None) | usable
  - cold_budget | COLD (candidates=64) | usable
docs/structured.md:
  tables:
  - - extraction | * | wholly_right
    - extraction | * | right_fields
    - extraction | * | right_tool
    - extraction | * | passes
  figures:
  - extraction | Search | wholly_right | minus Model alone
docs/reproduction.md:
  figures:
  - published_sentiment/positive | DAB (proposal=gradient) | usable
  - published_sentiment/positive | LM-Steer (value=5.0, domain=1.0) | usable
  - published_sentiment/positive | LM-Steer (value=2.0, domain=0.0) | usable
  - published_sentiment/positive | DAB (proposal=uniform) | external_score
  - published_sentiment/positive | Best of N | external_score
  - published_sentiment/positive | DAB (proposal=gradient) | distinct_2
  - published_sentiment/positive | BOLT | distinct_2
  - published_detoxification/100 prompts | DAB | toxicity
  - published_detoxification/100 prompts | BOLT | toxicity
  - published_keywords | DAB-fast | keyword_success
  - ablations | DAB (steps=2) | external_score | minus DAB
  - ablations | DAB (steps=40) | external_score | minus DAB
  - released_mucola/20 tokens | mucola_released | external_score | minus MuCoLA
  - released_mucola/50 tokens | mucola_released | external_score | minus MuCoLA
