# @package _global_
explain: [prototypes, occlusion]
