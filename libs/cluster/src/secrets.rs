//! Reading Secrets, and storing user-data in them.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use secrecy::SecretString;

use crate::request::request;
use crate::{Cluster, Error};

const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
const MANAGED_BY_VALUE: &str = "muster";
const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const USER_DATA_TYPE: &str = "cluster.x-k8s.io/secret";

impl Cluster {
    /// Returns the text under the first of `keys` that the Secret has, if it exists and has one.
    pub async fn secret_text(
        &self,
        namespace: &str,
        name: &str,
        keys: &[&str],
    ) -> Result<Option<SecretString>, Error> {
        let secret = self.get::<Secret>(namespace, name).await?;
        let data = secret.and_then(|secret| secret.data).unwrap_or_default();

        let value = keys.iter().find_map(|key| data.get(*key));
        Ok(value.map(|value| String::from_utf8_lossy(&value.0).as_ref().into()))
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
