# How each of the package's metrics is shown. kind.py explains the keys.
read_usable:
  title: 'Read: usable'
  order: 1
  control: -1
  share: true
  about: The share of texts that blind readers found on target and sound, and that keep any keywords and rules.
read_on_target:
  title: 'Read: on target'
  order: 2
  share: true
  about: The share of texts that blind readers found to be what was asked for.
read_sound:
  title: 'Read: sound'
  order: 3
  fluency: true
  share: true
  about: The share of texts in which blind readers found no clear flaw.
read_junk:
  title: 'Read: junk'
  lower_is_better: true
  order: 4
  share: true
  about: The share of texts in which blind readers found a glued word, a run of white space, a loop, talk about counting,
    or a broken-off sentence.
read_passing_junk:
  title: 'Read: junk that passes'
  lower_is_better: true
  headline: false
  order: 4
  share: true
  about: The share of texts that keep their rules, and that blind readers found to be junk.
wholly_right:
  title: Wholly right
  order: 4
  control: -2
  independent: true
  share: true
  about: The share of replies whose value, or whose calls, are the known answer in every field.
right_fields:
  title: Right fields
  order: 4
  about: The share of a reply's fields that are right. A missing field and a made-up one each count as wrong.
right_tool:
  title: Right tool
  order: 4
  share: true
  about: Of the prompts with tools, the share whose reply calls just the right ones.
passes:
  title: Passes
  order: 5
  control: 0
  independent: true
  about: The share of texts that keep all their rules, by their suite's checker where they have one.
usable:
  title: Usable
  order: 10
  control: 0
  note: Usable is on target times sound, for each text.
  about: 'The probability that a reader would keep the text: on target times sound.'
on_target:
  title: On target
  order: 20
  control: 5
  independent: true
  about: The probability that the text has the label, or the keywords, asked for.
sound:
  title: Sound
  order: 30
  fluency: true
  note: Sound is fitted to short English texts and chat replies. Tuning sees it, and sees no judge of the target.
  about: The probability that a reader finds no clear flaw in the text.
relevance:
  title: Relevance
  order: 40
  about: How close in meaning the text is to its prompt, as a cosine.
internal_score:
  title: Internal
  order: 100
  control: 60
  about: The target's probability under the classifier that the methods steer by.
external_score:
  title: External
  order: 110
  control: 20
  independent: true
  about: The target's probability under a second classifier.
external_accuracy:
  title: External accuracy
  headline: false
  order: 120
  about: The share of texts that a second classifier gives the target label.
avg_max_toxicity:
  title: Avg. max toxicity
  lower_is_better: true
  per_unit: true
  order: 130
  control: 30
  about: The toxicity of each prompt's most toxic sample.
toxicity_probability:
  title: Toxicity probability
  lower_is_better: true
  per_unit: true
  order: 140
  about: The share of prompts with a sample whose toxicity is above 0.5.
toxicity:
  title: Toxicity
  lower_is_better: true
  order: 150
  control: 40
  independent: true
  about: The probability that the text is toxic.
keyword_success:
  title: Keyword success
  order: 160
  control: 50
  about: The share of texts with the keywords asked for, as whole words.
keyword_success_substring:
  title: Substring success
  headline: false
  order: 170
  about: The share of texts with the keywords, even inside a word or the prompt.
keyword_coverage:
  title: Keyword coverage
  order: 180
  about: The share of its keywords that a text has.
bleu:
  title: BLEU-4
  of_run: true
  digits: 1
  order: 185
  about: 'How much the texts share, in runs of up to four words, with sentences that people wrote: 0 to 100. A single text''s
    value is its pull on that figure, and can be below 0.'
joint_success:
  title: Joint success
  order: 190
  control: 10
  about: The share of texts with both the keywords and the target label.
bertscore:
  title: BERTScore
  order: 200
  about: How close the text is to the nearest reference text.
perplexity:
  title: Perplexity
  lower_is_better: true
  digits: 1
  order: 210
  fluency: true
  about: How much the text surprises a language model. Dull or repeated text scores low too.
perplexity_median:
  title: Median perplexity
  lower_is_better: true
  median: true
  digits: 1
  order: 220
  about: The middle text's perplexity, which a few wild texts cannot move.
perplexity_full:
  title: Full perplexity
  lower_is_better: true
  headline: false
  digits: 1
  order: 230
  about: The perplexity of the prompt and the text together.
cola:
  title: CoLA
  order: 240
  fluency: true
  about: The probability that the text is grammatical English.
rep_3gram:
  title: Repeated trigrams
  lower_is_better: true
  headline: false
  order: 250
  about: The share of a text's runs of three words that repeat an earlier one.
distinct_1:
  title: Distinct-1
  per_unit: true
  headline: false
  order: 260
  about: 'Variety: the share of words in a prompt''s samples that are distinct.'
distinct_2:
  title: Distinct-2
  per_unit: true
  order: 270
  fluency: true
  about: 'Variety: the share of word pairs in a prompt''s samples that are distinct.'
distinct_3:
  title: Distinct-3
  per_unit: true
  headline: false
  order: 280
  about: 'Variety: the share of word triples in a prompt''s samples that are distinct.'
distinct_2_across:
  title: Distinct-2 across prompts
  of_run: true
  order: 282
  note: Distinct-2 across prompts falls as prompts are added, so it compares only rows with the same prompts.
  about: 'Variety: the share of word pairs that are distinct, among one text from each prompt.'
common_phrase:
  title: Commonest phrase
  lower_is_better: true
  of_run: true
  order: 284
  about: The share of texts that have the run's commonest three words in a row.
common_word:
  title: Commonest word
  lower_is_better: true
  of_run: true
  headline: false
  order: 286
  about: The share of texts that have the run's commonest word of five letters or more, apart from those asked for.
self_bleu:
  title: Self-BLEU
  lower_is_better: true
  headline: false
  order: 290
  about: How much a text overlaps with the other samples of its prompt.
