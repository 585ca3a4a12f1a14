# @package _global_
explain: [shap]
