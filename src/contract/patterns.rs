//! Bounds the memory, and with it the time, that compiling a contract's regular expressions takes.

use regex_automata::meta::{Config, Regex};

/// That of `regex::Regex::new`, which therefore takes whatever passes here.
const MAX_BYTES_EACH: usize = 10 << 20;
const MAX_BYTES: usize = 64 << 20;

/// Bytes are counted and not seconds, so that a contract loads on every machine or on none.
#[derive(Default)]
pub struct PatternBudget {
    spent: usize,
}

impl PatternBudget {
    /// Says why `source` cannot be used.
    pub fn admit(&mut self, source: &str) -> Result<(), String> {
        let refuse = |cause: &str| Err(format!("the pattern cannot be used: {cause}"));
        if self.spent > MAX_BYTES {
            return refuse(&format!("those before it compile to more than {} MiB", MAX_BYTES >> 20));
        }
        match Regex::builder().configure(Config::new().nfa_size_limit(Some(MAX_BYTES_EACH))).build(source) {
            Ok(compiled) => {
                self.spent += compiled.memory_usage();
                Ok(())
            }
            Err(error) => match error.syntax_error().map(ToString::to_string) {
                Some(text) => refuse(text.lines().last().unwrap_or_default().trim_start_matches("error: ")),
                None => {
                    self.spent += MAX_BYTES_EACH;
                    refuse(&format!("it compiles to more than {} MiB", MAX_BYTES_EACH >> 20))
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_refused_once_they_fill_the_budget() {
        let mut budget = PatternBudget { spent: MAX_BYTES - 100_000 };
        assert_eq!(["^[a-z]+$", r"\w{10}"].map(|source| budget.admit(source)), [Ok(()), Ok(())]);
        assert!(budget.admit("a").unwrap_err().ends_with("more than 64 MiB"));
    }

    #[test]
    fn a_pattern_that_is_too_large_is_paid_for() {
        let mut budget = PatternBudget::default();
        assert!(budget.admit(r"\w{1000}").unwrap_err().ends_with("more than 10 MiB"));
        assert_eq!(budget.spent, MAX_BYTES_EACH);
    }
}
