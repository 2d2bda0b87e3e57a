//! The outcome of applying one object. There is no I/O here.

use kube::api::DynamicObject;

use super::object::Object;
use super::{diff, ownership};
use crate::error::{Error, describe};

/// How the API server's message starts when other managers own a field. Other conflicts have the
/// same status, 409.
const FIELD_CONFLICT_PREFIX: &str = "Apply failed";

/// What became of an object, or in a dry run what would. It never holds a Secret's value.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The object is new. A dry run gives the diff.
    Created(Option<String>),
    /// The object has changed. A dry run gives the diff.
    Configured(Option<String>),
    /// The object was already as described.
    Unchanged,
    /// The object was not sent, for this reason.
    Skipped(String),
    /// Other managers own fields that would change. The text names them.
    Conflict(String),
    /// The object could not be applied, for this reason.
    Failed(String),
}

impl Outcome {
    /// Returns the outcome of a real apply, given the object before and after it.
    pub(super) fn of_change(before: Option<&DynamicObject>, after: &DynamicObject) -> Self {
        match before {
            None => Self::Created(None),
            Some(before) if ownership::is_unchanged(before, after) => Self::Unchanged,
            Some(_) => Self::Configured(None),
        }
    }

    /// Returns the outcome of a dry run, given the object as it is and as it would be.
    pub(super) fn of_dry_run(
        object: &Object,
        before: Option<&DynamicObject>,
        after: &DynamicObject,
    ) -> Self {
        let diff = || Some(diff::between(before, after, object.id.is_secret()));
        match before {
            None => Self::Created(diff()),
            Some(before) if ownership::is_unchanged(before, after) => Self::Unchanged,
            Some(_) => Self::Configured(diff()),
        }
    }

    /// Returns the outcome of a dry run that the API server can't do, because the object's
    /// namespace or CRD does not exist yet.
    pub(super) fn unchecked_creation(object: &Object) -> Self {
        match serde_json::from_value(object.body.clone()) {
            Ok(after) => Self::of_dry_run(object, None, &after),
            Err(_) => Self::Failed("its metadata is malformed".to_owned()),
        }
    }

    pub(super) fn from_error(object: &Object, error: Error) -> Self {
        match error {
            Error::Rejected {
                status: Some(409),
                reason,
                ..
            } if reason.starts_with(FIELD_CONFLICT_PREFIX) => Self::Conflict(reason),
            Error::Rejected { reason, .. } | Error::Forbidden { reason, .. } => {
                Self::Failed(object.redact(reason))
            }
            other => Self::Failed(object.redact(describe(&other))),
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::core::Status;
    use serde_json::json;

    use super::*;
    use crate::request::classify;

    /// Returns the outcome for a Secret to which the API server gave this answer.
    fn outcome(code: u16, message: &str) -> Outcome {
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "db"},
            "stringData": {"password": "hunter2"},
        });
        let mut object = Object::new(body, 0, "");
        object.prepare().unwrap();

        let error = kube::Error::Api(Status::failure(message, "").with_code(code).boxed());
        Outcome::from_error(&object, classify("apply it".to_owned(), error))
    }

    #[test]
    fn fields_that_another_manager_owns_are_a_conflict() {
        for message in [
            "Apply failed with 1 conflict: conflict with \"kubectl-edit\" using v1: .data.a",
            "Apply failed with 2 conflicts: conflicts with \"helm\":\n- .data.a\n- .data.b",
        ] {
            assert_eq!(outcome(409, message), Outcome::Conflict(message.to_owned()));
        }
    }

    #[test]
    fn any_other_409_is_a_failure() {
        let message = "Operation cannot be fulfilled on secrets \"db\": the object has been \
                       modified; please apply your changes to the latest version and try again";
        assert_eq!(outcome(409, message), Outcome::Failed(message.to_owned()));
    }

    #[test]
    fn a_failure_never_quotes_a_secrets_value() {
        let expected = "denied: [redacted] ([redacted])".to_owned();
        let outcome = outcome(400, "denied: hunter2 (aHVudGVyMg==)");
        assert_eq!(outcome, Outcome::Failed(expected));
    }
}
