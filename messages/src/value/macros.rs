//! Macros that give a value the same text form in flags, job files, messages and the JSON Schema.

/// Makes a type with `FromStr` and `Display` a string for serde, in the JSON Schema and in job
/// files. `$json_type` is the schema's `type`: what a job file may write without quotes.
macro_rules! as_text {
    ($name:ident, $json_type:tt) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": $json_type})
            }
        }

        impl $crate::document::Read for $name {
            fn read(field: $crate::document::Field<'_>) -> Option<Self> {
                field.parse()
            }
        }
    };
}

/// Defines a string type that holds only text that `$rule` has accepted. Clones share the text.
///
/// The rule gets the trimmed text, and returns its normal form or advice on how to fix it. `$what`
/// completes the error message "... is not".
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:expr) => {
        $crate::value::checked_text!($(#[$doc])* $name, $what, $rule, "string");
    };
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:expr, $json_type:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::sync::Arc<str>);

        impl std::str::FromStr for $name {
            type Err = $crate::value::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let rule: fn(&str) -> Result<String, &'static str> = $rule;
                rule(text.trim())
                    .map(|text| Self(text.into()))
                    .map_err(|fix| $crate::value::Invalid::new(text, $what, fix))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        $crate::value::as_text!($name, $json_type);
    };
}

/// Defines an enum whose variants are written as fixed words. People may write them in any case.
macro_rules! choice {
    (
        $(#[$doc:meta])* $name:ident, $what:literal {
            $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+
        }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$doc])*
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every value, in the order of their declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl std::str::FromStr for $name {
            type Err = $crate::value::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.trim().eq_ignore_ascii_case($word) {
                    return Ok(Self::$variant);
                })+
                let fix = format!("use {}", [$($word),+].join(" or "));
                Err($crate::value::Invalid::new(text, $what, fix))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }

        impl $crate::document::Read for $name {
            fn read(field: $crate::document::Field<'_>) -> Option<Self> {
                field.parse()
            }
        }
    };
}

/// Implements `Display` for an enum of unit variants, with the names that serde gives them.
macro_rules! display_as_serialized {
    ($name:ty) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}

pub(crate) use {as_text, checked_text, choice, display_as_serialized};
