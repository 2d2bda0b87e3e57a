//! `workload NAMESPACE NAME FOLDER`: counts a workload cluster's pods, and notes where each of its machines is.

use std::error::Error;
use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use muster_cluster::k8s_openapi::api::core::v1::Pod;
use muster_cluster::logs::{Collector, Subject};
use muster_cluster::{Connector, Source};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

struct Addresses;

impl Collector for Addresses {
    fn collect<'a>(&'a self, subject: &'a Subject, folder: &'a Path) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let address = subject.address.as_ref().ok_or("it has no address")?;
            tokio::fs::create_dir_all(folder).await?;
            Ok(tokio::fs::write(folder.join("address"), address).await?)
        })
    }
}

#[tokio::main]
async fn main() -> Outcome {
    let [_, namespace, name, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: workload NAMESPACE NAME FOLDER".into());
    };
    let management = Connector::new(Source::default())
        .configure(|config| config.connect_timeout = Some(std::time::Duration::from_secs(5)))
        .configure_caches(|options| options.label_selector = Some("!ignored".to_owned()))
        .log_collector(Addresses)
        .connect()
        .await?;

    let workload = management.workload(namespace, name).await?;
    println!(
        "{} has {} pods",
        workload.name(),
        workload.cache::<Pod>().await?.len()
    );
    for (subject, outcome) in management
        .collect_logs(namespace, name, &PathBuf::from(folder))
        .await?
    {
        println!(
            "{}: {}",
            subject.folder,
            outcome.map_or_else(|error| error.to_string(), |()| "done".to_owned())
        );
    }
    management.shut_down().await;
    Ok(())
}
