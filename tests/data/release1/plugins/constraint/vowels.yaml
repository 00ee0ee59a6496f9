_target_: vowels.VowelSpec
kind: classifier
source: e
