# @package _global_
# Your own network or any scikit-learn classifier: model=FILE.py:Class or package.module:Class.
explain: [shap]
