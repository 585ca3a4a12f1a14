defaults:
  - icu_settings
