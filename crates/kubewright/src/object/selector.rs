//! Label and field selectors: read from text, checked, matched locally and written for the server.

use std::collections::BTreeSet;

use kube::core::Expression;
use serde_json::Value;

use crate::helpers::names::{is_label_key, is_label_value};

/// Requirements that must all hold. A bad one is kept as `problem` until the selector is used, so
/// that builders need not return errors.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selection {
    pub(crate) labels: Vec<Expression>,
    pub(crate) fields: Vec<FieldTerm>,
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldTerm {
    pub(crate) path: String,
    pub(crate) value: String,
    pub(crate) equal: bool,
}

impl Selection {
    pub(crate) fn add_labels(&mut self, text: &str) {
        for term in split_terms(text) {
            match parse_label_term(term) {
                Some(expression) => self.add_expression(expression),
                None => {
                    self.problem = Some(format!(
                        "cannot read {term:?} in label selector {text:?}; \
                         write `key=value`, `key!=value`, `key in (a,b)`, `key notin (a,b)`, `key` or `!key`"
                    ));
                }
            }
        }
    }

    /// Checks the key and values, so that none of them can smuggle in selector syntax.
    pub(crate) fn add_expression(&mut self, expression: Expression) {
        let (key, values) = parts(&expression);
        if !is_label_key(key) {
            self.problem = Some(format!("{key:?} is not a valid label key"));
        } else if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
            self.problem =
                Some(format!("{value:?} is not a valid value for label `{key}`; derive one with `names::label_value`"));
        } else if values.is_empty() && matches!(expression, Expression::In(..) | Expression::NotIn(..)) {
            self.problem = Some(format!("the set of values for label `{key}` is empty; give at least one"));
        }
        self.labels.push(expression);
    }

    pub(crate) fn add_fields(&mut self, text: &str) {
        for term in split_unescaped(text).into_iter().filter(|term| !term.trim().is_empty()) {
            let Some((path, value)) = term.split_once('=') else {
                self.problem = Some(format!(
                    "cannot read {term:?} in field selector {text:?}; write `path=value` or `path!=value`"
                ));
                continue;
            };
            let (path, value, equal) = match path.strip_suffix('!') {
                Some(path) => (path, value, false),
                None => (path, value.strip_prefix('=').unwrap_or(value), true),
            };
            self.add_field(path.trim(), &unescape(value), equal);
        }
    }

    pub(crate) fn add_field(&mut self, path: &str, value: &str, equal: bool) {
        if path.is_empty() || !path.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            self.problem = Some(format!("{path:?} is not a field path such as `spec.nodeName`"));
        }
        self.fields.push(FieldTerm { path: path.into(), value: value.into(), equal });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    /// Whether everything this selects is certainly selected by `wider`.
    pub(crate) fn is_within(&self, wider: &Selection) -> bool {
        let implies = |ours: &Expression, theirs: &Expression| match ours {
            Expression::Equal(key, value) if key == parts(theirs).0 => holds(theirs, Some(value)),
            _ => ours == theirs,
        };
        wider.labels.iter().all(|theirs| self.labels.iter().any(|ours| implies(ours, theirs)))
            && wider.fields.iter().all(|term| self.fields.contains(term))
    }

    pub(crate) fn matches_labels<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.labels.iter().all(|expression| holds(expression, label(parts(expression).0)))
    }

    pub(crate) fn matches_fields(&self, object: &Value) -> bool {
        self.fields.iter().all(|term| field_values(object, &term.path).contains(&term.value) == term.equal)
    }

    pub(crate) fn label_text(&self) -> String {
        self.labels.iter().map(Expression::to_string).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn field_text(&self) -> String {
        let term = |term: &FieldTerm| {
            let value = term.value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            format!("{}{}{value}", term.path, if term.equal { "=" } else { "!=" })
        };
        self.fields.iter().map(term).collect::<Vec<_>>().join(",")
    }
}

/// The texts that a field selector on `path` would match in `object`.
pub(crate) fn field_values(object: &Value, path: &str) -> Vec<String> {
    // The server offers these under names that are not their paths.
    let path = match (object["kind"].as_str(), path) {
        (Some("Job"), "status.successful") => "status.succeeded",
        (Some("Event"), "source") => "source.component",
        _ => path,
    };
    match path.split('.').fold(object, |value, name| &value[name]) {
        Value::String(text) => vec![text.clone()],
        // Built-in kinds omit zero values, and the type of what is missing is not known here.
        Value::Null => ["", "false", "0"].map(String::from).into(),
        other => vec![other.to_string()],
    }
}

fn holds(expression: &Expression, label: Option<&str>) -> bool {
    match expression {
        Expression::Equal(_, value) => label == Some(value),
        Expression::NotEqual(_, value) => label != Some(value),
        Expression::In(_, values) => label.is_some_and(|label| values.contains(label)),
        Expression::NotIn(_, values) => !label.is_some_and(|label| values.contains(label)),
        Expression::Exists(_) => label.is_some(),
        Expression::DoesNotExist(_) => label.is_none(),
    }
}

fn parts(expression: &Expression) -> (&str, Vec<&String>) {
    match expression {
        Expression::Equal(key, value) | Expression::NotEqual(key, value) => (key, vec![value]),
        Expression::In(key, values) | Expression::NotIn(key, values) => (key, values.iter().collect()),
        Expression::Exists(key) | Expression::DoesNotExist(key) => (key, Vec::new()),
    }
}

/// Splits at the commas outside parentheses.
fn split_terms(text: &str) -> Vec<&str> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let mut in_set = false;
    let at_comma = |c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    };
    text.split(at_comma).map(str::trim).collect()
}

fn parse_label_term(term: &str) -> Option<Expression> {
    let word = |text: &str| text.trim().to_owned();
    if let Some((head, values)) = term.split_once('(') {
        let values: BTreeSet<_> = values.strip_suffix(')')?.split(',').map(word).collect();
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => Some(Expression::In(word(key), values)),
            [key, "notin"] => Some(Expression::NotIn(word(key), values)),
            _ => None,
        };
    }
    if let Some((key, value)) = term.split_once("!=") {
        return Some(Expression::NotEqual(word(key), word(value)));
    }
    if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        return Some(Expression::Equal(word(key), word(value)));
    }
    match term.strip_prefix('!') {
        Some(key) => Some(Expression::DoesNotExist(word(key))),
        None => is_label_key(term).then(|| Expression::Exists(word(term))),
    }
}

fn split_unescaped(text: &str) -> Vec<&str> {
    let mut escaped = false;
    let at_comma = |c| {
        let split = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        split
    };
    text.split(at_comma).collect()
}

fn unescape(value: &str) -> String {
    let mut escaped = false;
    let kept = |&c: &char| {
        escaped = c == '\\' && !escaped;
        !escaped
    };
    value.chars().filter(kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Selection {
        let mut selection = Selection::default();
        selection.add_labels(text);
        selection
    }

    #[test]
    fn every_label_operator_is_read_and_matched() {
        let selection = labels("a=1, b == 2,c!=3,d in (x, y),e notin (z),example.com/f,!g");
        assert_eq!(selection.problem, None);
        let matches = |pairs: &[(&str, &'static str)]| {
            selection.matches_labels(|key| pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1))
        };
        let good = [("a", "1"), ("b", "2"), ("d", "y"), ("example.com/f", "")];
        assert!(matches(&good));
        for spoiler in [("a", "2"), ("c", "3"), ("d", "z"), ("e", "z"), ("g", "")] {
            assert!(!matches(&[&[spoiler], &good[..]].concat()), "{spoiler:?}");
        }
    }

    #[test]
    fn a_label_value_cannot_carry_selector_syntax() {
        let mut selection = Selection::default();
        selection.add_expression(Expression::Equal("app".into(), "a,b=c".into()));
        assert!(selection.problem.unwrap().contains("\"a,b=c\""));
    }

    #[test]
    fn a_narrower_selection_is_recognised() {
        assert!(labels("a=1,b=2").is_within(&labels("a")));
        assert!(labels("a=1").is_within(&labels("a in (1,2)")));
        assert!(!labels("a=3").is_within(&labels("a in (1,2)")));
        assert!(!labels("b=2").is_within(&labels("a=1")));
    }

    #[test]
    fn whatever_is_accepted_survives_being_written_and_read_again() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "b.c/d", "=", "==", "!=", "!", ",", " ", " in ", " notin ", "(", ")", "\\", "é"];
        let mut accepted = 0;
        for _ in 0..20_000 {
            let text: String = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let read = labels(&text);
            if read.problem.is_none() {
                accepted += 1;
                assert_eq!(labels(&read.label_text()), read, "{text:?}");
            }
            let (mut written, mut read) = (Selection::default(), Selection::default());
            written.add_field("spec.a", &text, random.bool());
            written.add_field("spec.b", &text, random.bool());
            read.add_fields(&written.field_text());
            assert_eq!(read, written);
        }
        assert!(accepted > 500);
    }
}
