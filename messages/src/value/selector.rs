//! Label selectors, as kubectl takes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{Invalid, LabelKey, LabelValue, as_text};

/// Requirements on labels, such as `ring=canary,!gpu,zone in (a,b)`.
///
/// An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    text: String,
    requirements: Vec<Requirement>,
}

impl Selector {
    /// Returns whether it has no requirement, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// Returns whether these labels meet every requirement.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements
            .iter()
            .all(|requirement| requirement.is_met_by(labels))
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Self::default());
        }

        let mut requirements = Vec::new();
        for part in split_outside_parentheses(text) {
            let Some(requirement) = Requirement::parse(part.trim()) else {
                let fix = "expected a selector such as ring=canary,tier!=test,!gpu,zone in (a,b)";
                return Err(Invalid::new(part, "a label selector", fix));
            };
            requirements.push(requirement);
        }
        Ok(Self {
            text: text.to_owned(),
            requirements,
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

as_text!(Selector, "string");

/// Splits a selector at the commas that are not inside a list of values.
fn split_outside_parentheses(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    text.split(move |character| {
        match character {
            '(' => is_inside = true,
            ')' => is_inside = false,
            _ => {}
        }
        character == ',' && !is_inside
    })
}

/// One condition on one label.
#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: LabelKey,
    operator: Operator,
}

/// The operators of Kubernetes' label selectors. `=` and `!=` are lists of one value.
#[derive(Clone, Debug, PartialEq)]
enum Operator {
    Exists,
    DoesNotExist,
    In(Vec<LabelValue>),
    NotIn(Vec<LabelValue>),
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let (key, operator) = split_operator(text)?;
        Some(Self {
            key: key.parse().ok()?,
            operator,
        })
    }

    fn is_met_by(&self, labels: &BTreeMap<String, String>) -> bool {
        let actual = labels.get(&*self.key).map(String::as_str);
        let is_among = |values: &[LabelValue]| values.iter().any(|value| Some(&**value) == actual);
        match &self.operator {
            Operator::Exists => actual.is_some(),
            Operator::DoesNotExist => actual.is_none(),
            Operator::In(values) => is_among(values),
            Operator::NotIn(values) => !is_among(values),
        }
    }
}

/// Splits one requirement into the text of its key and its operator.
fn split_operator(text: &str) -> Option<(&str, Operator)> {
    if let Some((head, list)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        return match head.trim_end().rsplit_once(' ')? {
            (key, "in") => Some((key, Operator::In(parse_values(list)?))),
            (key, "notin") => Some((key, Operator::NotIn(parse_values(list)?))),
            _ => None,
        };
    }
    if let Some((key, value)) = text.split_once("!=") {
        return Some((key, Operator::NotIn(parse_values(value)?)));
    }
    if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        return Some((key, Operator::In(parse_values(value)?)));
    }
    match text.strip_prefix('!') {
        Some(key) => Some((key, Operator::DoesNotExist)),
        None => Some((text, Operator::Exists)),
    }
}

fn parse_values(list: &str) -> Option<Vec<LabelValue>> {
    list.split(',').map(|value| value.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let labels = [("a", "1"), ("x.io/b", "")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        let matches = |text: &str| {
            text.parse::<Selector>()
                .ok()
                .map(|selector| selector.matches(&labels))
        };
        for text in [
            "",
            "a",
            "a=1",
            "a == 1",
            "c!=1",
            "!c",
            "x.io/b=",
            "a in (2, 1),c notin (1)",
            "a in(1)",
        ] {
            assert_eq!(matches(text), Some(true), "{text}");
        }
        for text in [
            "c",
            "!a",
            "a=10",
            "a!=1",
            "a=1,c=",
            "a notin (1)",
            "c in (1)",
        ] {
            assert_eq!(matches(text), Some(false), "{text}");
        }
        for text in [
            "a,", "=1", "a=1=2", "a in 1", "a on (1)", "a in (1", "!a=1", "a b",
        ] {
            assert_eq!(matches(text), None, "{text}");
        }
    }
}
