//! What is wrong with a contract, and where.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// A position in a contract file. Lines and columns count from 1; line 0 means the whole file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
    /// The way there from the top of the document, such as `schema[0].properties[2].required`.
    pub path: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub place: Place,
    pub severity: Severity,
    pub message: String,
    /// The known word that is nearest to a mistyped one.
    pub suggestion: Option<String>,
}

/// All that was found, so that one run reports everything. Displays one problem a line, in file order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Place {
    pub fn whole_file(file: &str) -> Place {
        Place { file: file.into(), ..Place::default() }
    }
}

impl Problem {
    /// The message and the suggestion, safe to print.
    pub fn advice(&self) -> String {
        let suggestion = self.suggestion.iter().map(|meant| format!("; did you mean `{meant}`?"));
        printable(&[self.message.clone()].into_iter().chain(suggestion).collect::<String>())
    }

    /// Suggests the word of `known` that `typed` was probably meant to be.
    pub fn suggest<'a>(&mut self, typed: &str, known: impl IntoIterator<Item = &'a str>) {
        self.suggestion = nearest(typed, known).map(str::to_owned);
    }
}

/// The word of `known` that `typed` is a likely slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |word: &str| word.chars().take(64).collect::<String>().to_lowercase().replace(['_', '-'], "");
    let typed = fold(typed);
    let slips = |word: &'a str| {
        let folded = fold(word);
        let distance = strsim::osa_distance(&typed, &folded);
        let shortened = typed.len() >= 3 && folded.starts_with(&typed);
        (shortened || distance <= (typed.len() / 3).clamp(1, 3)).then_some((distance, word))
    };
    known.into_iter().filter_map(slips).min_by_key(|(distance, _)| *distance).map(|(_, word)| word)
}

impl Problems {
    pub fn error(&mut self, place: &Place, message: impl Into<String>) -> &mut Problem {
        self.add(Severity::Error, place, message.into())
    }

    pub fn warning(&mut self, place: &Place, message: impl Into<String>) -> &mut Problem {
        self.add(Severity::Warning, place, message.into())
    }

    pub fn add(&mut self, severity: Severity, place: &Place, message: String) -> &mut Problem {
        let index = self.0.len();
        self.0.push(Problem { place: place.clone(), severity, message, suggestion: None });
        &mut self.0[index]
    }

    pub fn extend(&mut self, other: Problems) {
        self.0.extend(other.0);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|problem| problem.severity == Severity::Error)
    }

    /// In file order, each once.
    pub fn sorted(&self) -> Vec<&Problem> {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort();
        sorted.dedup();
        sorted
    }

    /// `value` if there are only warnings.
    pub fn or<T>(self, value: T) -> Result<T, Problems> {
        if self.has_errors() { Err(self) } else { Ok(value) }
    }
}

/// `text` on one line, with the characters that a terminal would act on spelled out.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut printable = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) { printable.extend(c.escape_default()) } else { printable.push(c) }
    }
    printable
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        if self.line > 0 { write!(f, ":{}:{}", self.line, self.column) } else { Ok(()) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{}: {severity}: {}", self.place, self.advice())?;
        if self.place.path.is_empty() { Ok(()) } else { write!(f, " (at {})", printable(&self.place.path)) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.sorted().iter().map(ToString::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Problems {}
