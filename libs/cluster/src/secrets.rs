//! Reading Secrets, and storing user-data in them.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use secrecy::SecretString;

use crate::request::request;
use crate::{Cluster, ConfigOrigin, Error};

const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
const MANAGED_BY_VALUE: &str = "muster";
const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const USER_DATA_TYPE: &str = "cluster.x-k8s.io/secret";

impl Cluster {
    /// Returns the text under the first of `keys` that the Secret has, if it exists and has one.
    ///
    /// A value that is not UTF-8 is an error.
    pub async fn secret_text(
        &self,
        namespace: &str,
        name: &str,
        keys: &[&str],
    ) -> Result<Option<SecretString>, Error> {
        let secret = self.get::<Secret>(namespace, name).await?;
        let data = secret.and_then(|secret| secret.data).unwrap_or_default();

        first_text(&data, keys).map_err(|cause| {
            let description = format!("the Secret {namespace}/{name}");
            Error::config(ConfigOrigin::Secret, description, cause)
        })
    }

    /// Stores user-data in a Secret, as Cluster API's bootstrap providers do.
    ///
    /// Returns false, and changes nothing, if the name is taken by a Secret that is not Muster's
    /// user-data.
    pub async fn store_user_data(
        &self,
        namespace: &str,
        name: &str,
        cluster: &str,
        user_data: &[u8],
    ) -> Result<bool, Error> {
        let secret = user_data_secret(name, cluster, user_data);
        if self.create_secret(namespace, &secret).await? {
            return Ok(true);
        }

        let existing = self.get::<Secret>(namespace, name).await?;
        let Some(mut existing) = existing.filter(is_own_user_data) else {
            return Ok(false);
        };
        existing.labels_mut().extend(secret.labels().clone());
        existing.data = secret.data;

        let api = Api::<Secret>::namespaced(self.client(), namespace);
        let operation = format!("update the Secret {namespace}/{name}");
        request(
            operation,
            api.replace(name, &PostParams::default(), &existing),
        )
        .await?;
        Ok(true)
    }

    /// Creates a Secret. Returns false if the name is taken.
    pub(crate) async fn create_secret(
        &self,
        namespace: &str,
        secret: &Secret,
    ) -> Result<bool, Error> {
        let api = Api::<Secret>::namespaced(self.client(), namespace);

        request(format!("create a Secret in {namespace}"), async {
            match api.create(&PostParams::default(), secret).await {
                Ok(_) => Ok(true),
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
                Err(error) => Err(error),
            }
        })
        .await
    }
}

/// Returns the labels of every Secret that Muster creates.
pub(crate) fn own_labels() -> BTreeMap<String, String> {
    BTreeMap::from([(MANAGED_BY_LABEL.to_owned(), MANAGED_BY_VALUE.to_owned())])
}

fn first_text(
    data: &BTreeMap<String, ByteString>,
    keys: &[&str],
) -> Result<Option<SecretString>, String> {
    let Some((key, value)) = keys.iter().find_map(|key| data.get_key_value(*key)) else {
        return Ok(None);
    };

    match str::from_utf8(&value.0) {
        Ok(text) => Ok(Some(text.into())),
        Err(_) => Err(format!(
            "its key {key} is not UTF-8 text; store it as UTF-8"
        )),
    }
}

fn user_data_secret(name: &str, cluster: &str, user_data: &[u8]) -> Secret {
    let mut labels = own_labels();
    labels.insert(CLUSTER_NAME_LABEL.to_owned(), cluster.to_owned());

    let is_json = user_data.trim_ascii_start().starts_with(b"{");
    let format = if is_json { "ignition" } else { "cloud-config" };
    let data = BTreeMap::from([
        ("value".to_owned(), ByteString(user_data.to_vec())),
        ("format".to_owned(), ByteString(format.into())),
    ]);

    Secret {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels),
            ..ObjectMeta::default()
        },
        type_: Some(USER_DATA_TYPE.to_owned()),
        data: Some(data),
        ..Secret::default()
    }
}

fn is_own_user_data(secret: &Secret) -> bool {
    let manager = secret.labels().get(MANAGED_BY_LABEL).map(String::as_str);
    manager == Some(MANAGED_BY_VALUE) && secret.type_.as_deref() == Some(USER_DATA_TYPE)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn a_value_is_read_as_utf_8_or_refused_by_name() {
        let data = BTreeMap::from([
            ("good".to_owned(), ByteString("café".into())),
            ("bad".to_owned(), ByteString(b"caf\xe9".to_vec())),
        ]);

        let text = first_text(&data, &["absent", "good", "bad"]).unwrap();
        assert_eq!(text.unwrap().expose_secret(), "café");
        assert!(first_text(&data, &["absent"]).unwrap().is_none());
        assert_eq!(
            first_text(&data, &["bad"]).unwrap_err(),
            "its key bad is not UTF-8 text; store it as UTF-8"
        );
    }
}
