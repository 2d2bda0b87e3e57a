//! `muster enroll --list`: lists the credentials that a deployment has issued.

use jiff::Timestamp;
use muster_broker::{Deployment, Issued, credential_name};
use serde::Serialize;

use super::rights::Rights;
use crate::display::{self, Format, or_dash};

/// One line of the result of `muster enroll --list`.
#[derive(Serialize)]
struct ListedCredential {
    #[serde(rename = "for")]
    name: String,
    id: String,
    issued: Timestamp,
    expires: Timestamp,
    state: &'static str,
    #[serde(flatten)]
    rights: Option<Rights>,
    #[serde(skip)]
    is_person: bool,
}

impl From<&Issued> for ListedCredential {
    fn from(credential: &Issued) -> Self {
        let state = if credential.revoked {
            "revoked"
        } else if credential.expires < Timestamp::now() {
            "expired"
        } else {
            "valid"
        };

        Self {
            name: credential_name(&credential.parties),
            id: credential.id(),
            issued: credential.issued,
            expires: credential.expires,
            state,
            rights: credential.verified_user().as_ref().map(Rights::from),
            is_person: credential.is_for_user(),
        }
    }
}

pub(super) fn list_credentials(deployment: &Deployment, format: Format) {
    let credentials: Vec<ListedCredential> = deployment.issued().iter().map(Into::into).collect();

    let header = [
        "FOR", "ISSUED", "EXPIRES", "STATE", "ROLE", "SITES", "CLUSTERS", "ID",
    ];
    display::list(format, &credentials, header, |credential| {
        let rights = credential.rights.as_ref();
        let role = rights.map(|rights| rights.role.to_string());
        [
            credential.name.clone(),
            credential.issued.to_string(),
            credential.expires.to_string(),
            credential.state.to_owned(),
            or_dash(role.or_else(|| credential.is_person.then(|| "unverified".to_owned()))),
            or_dash(rights.map(|rights| &rights.sites)),
            or_dash(rights.map(|rights| &rights.clusters)),
            credential.id.clone(),
        ]
    });
}
