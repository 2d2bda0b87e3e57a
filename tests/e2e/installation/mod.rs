//! `--install` on hosts as untidy as real ones.
