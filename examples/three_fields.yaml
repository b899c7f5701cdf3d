# A task of your own: one reply lists all K analogies, and a metric of your own is reported.
task: three_fields
class: !function lm_eval_analogy.AnalogyTask
dataset_name: starter
listed: true
repeats: 3
doc_to_text: |-
  List {{ k }} analogies for "{{ source }}": from nature, from work and from play. Number them.
metric_list:
  - metric: new_words.new_words
