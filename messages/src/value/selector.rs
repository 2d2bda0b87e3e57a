//! Label selectors, as kubectl takes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{Invalid, LabelKey, LabelValue, as_text};

/// Requirements on labels, such as `ring=canary,!gpu,zone in (a,b)`. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: LabelKey,
    /// `None` for any value.
    values: Option<Vec<LabelValue>>,
    is_wanted: bool,
}

impl Selector {
    /// Whether these labels meet every requirement.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements.iter().all(
            |Requirement {
                 key,
                 values,
                 is_wanted,
             }| {
                let is_among = |value: &String| {
                    values
                        .as_ref()
                        .is_none_or(|all| all.iter().any(|one| **one == *value))
                };
                labels.get(&**key).is_some_and(is_among) == *is_wanted
            },
        )
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let new = |key: &str, values: Option<&str>, is_wanted| {
        let values = values
            .map(|list| list.split(',').map(str::parse).collect::<Result<_, _>>())
            .transpose()
            .ok()?;
        Some(Requirement {
            key: key.parse().ok()?,
            values,
            is_wanted,
        })
    };
    if let Some((head, list)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        let (key, word) = head
            .trim_end()
            .rsplit_once(' ')
            .filter(|(_, word)| ["in", "notin"].contains(word))?;
        return new(key, Some(list), word == "in");
    }
    match ["!=", "==", "="]
        .into_iter()
        .find_map(|sign| Some((sign, text.split_once(sign)?)))
    {
        Some((sign, (key, value))) => new(key, Some(value), sign != "!="),
        None => new(
            text.strip_prefix('!').unwrap_or(text),
            None,
            !text.starts_with('!'),
        ),
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (text, mut is_in_list) = (text.trim(), false);
        let parts = text.split(|c| {
            is_in_list = (is_in_list || c == '(') && c != ')';
            c == ',' && !is_in_list
        });
        let fix = "write it as in ring=canary,tier!=test,!gpu,zone in (a,b)";
        let read = |part: &str| {
            requirement(part.trim()).ok_or_else(|| Invalid::new(part, "a label selector", fix))
        };
        let requirements = parts
            .filter(|_| !text.is_empty())
            .map(read)
            .collect::<Result<_, _>>()?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_selects_as_kubectl_does() {
        let labels = [("a", "1"), ("x.io/b", "")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        let verdict = |text: &str| {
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
            assert_eq!(verdict(text), Some(true), "{text}");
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
            assert_eq!(verdict(text), Some(false), "{text}");
        }
        for text in [
            "a,", "=1", "a=1=2", "a in 1", "a on (1)", "a in (1", "!a=1", "a b",
        ] {
            assert_eq!(verdict(text), None, "{text}");
        }
    }
}
