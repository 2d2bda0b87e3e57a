//! Reading Secrets, and storing user-data in them.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use secrecy::SecretString;

use crate::Cluster;
use crate::error::{Error, request};

pub(crate) fn own_label() -> (String, String) {
    (
        "app.kubernetes.io/managed-by".to_owned(),
        "muster".to_owned(),
    )
}

impl Cluster {
    /// The text under the first of `keys` that the Secret has.
    pub async fn secret_text(
        &self,
        namespace: &str,
        name: &str,
        keys: &[&str],
    ) -> Result<Option<SecretString>, Error> {
        let data = self
            .get::<Secret>(namespace, name)
            .await?
            .and_then(|secret| secret.data);
        let value = keys.iter().find_map(|key| data.as_ref()?.get(*key));
        Ok(value.map(|value| String::from_utf8_lossy(&value.0).as_ref().into()))
    }

    /// Stores user-data as Cluster API's bootstrap providers do. Returns false if another's Secret has the name.
    pub async fn store_user_data(
        &self,
        namespace: &str,
        name: &str,
        cluster: &str,
        user_data: &[u8],
    ) -> Result<bool, Error> {
        let format = if user_data.trim_ascii_start().starts_with(b"{") {
            "ignition"
        } else {
            "cloud-config"
        };
        let labels = [
            own_label(),
            (
                "cluster.x-k8s.io/cluster-name".to_owned(),
                cluster.to_owned(),
            ),
        ];
        let data = [("value", user_data), ("format", format.as_bytes())]
            .map(|(key, value)| (key.to_owned(), ByteString(value.to_vec())));
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                labels: Some(labels.into()),
                ..ObjectMeta::default()
            },
            type_: Some("cluster.x-k8s.io/secret".to_owned()),
            data: Some(data.into()),
            ..Secret::default()
        };
        if self.create_secret(namespace, &secret).await? {
            return Ok(true);
        }
        let (key, value) = own_label();
        let is_ours =
            |old: &Secret| old.labels().get(&key) == Some(&value) && old.type_ == secret.type_;
        let Some(old) = self.get::<Secret>(namespace, name).await?.filter(is_ours) else {
            return Ok(false);
        };
        let (api, new) = (
            Api::<Secret>::namespaced(self.client.clone(), namespace),
            Secret {
                data: secret.data,
                ..old
            },
        );
        request(
            format!("update the Secret {namespace}/{name}"),
            api.replace(name, &PostParams::default(), &new),
        )
        .await
        .map(|_| true)
    }

    /// Returns false if the name is taken.
    pub(crate) async fn create_secret(
        &self,
        namespace: &str,
        secret: &Secret,
    ) -> Result<bool, Error> {
        request(format!("create a Secret in {namespace}"), async {
            match Api::<Secret>::namespaced(self.client.clone(), namespace)
                .create(&PostParams::default(), secret)
                .await
            {
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
                other => other.map(|_| true),
            }
        })
        .await
    }
}
