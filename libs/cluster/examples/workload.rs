//! Counts a workload cluster's pods, and saves the address of each of its machines.
//!
//! Usage: `workload NAMESPACE NAME DIRECTORY`

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use muster_cluster::k8s_openapi::api::core::v1::Pod;
use muster_cluster::logs::{Collector, Subject};
use muster_cluster::{Connector, Source};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

struct AddressCollector;

impl Collector for AddressCollector {
    fn collect<'a>(&'a self, subject: &'a Subject, directory: &'a Path) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let address = subject.address.as_ref().ok_or("it has no address")?;
            tokio::fs::create_dir_all(directory).await?;
            tokio::fs::write(directory.join("address"), address).await?;
            Ok(())
        })
    }
}

#[tokio::main]
async fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [namespace, name, directory] = arguments.as_slice() else {
        return Err("usage: workload NAMESPACE NAME DIRECTORY".into());
    };

    let management = Connector::new(Source::default())
        .configure(|config| config.connect_timeout = Some(Duration::from_secs(5)))
        .configure_caches(|options| options.label_selector = Some("!ignored".to_owned()))
        .log_collector(AddressCollector)
        .connect()
        .await?;

    let workload = management.workload(namespace, name).await?;
    let pods = workload.cache::<Pod>().await?;
    println!("{} has {} pods", workload.name(), pods.len());

    let directory = Path::new(directory);
    for (subject, outcome) in management.collect_logs(namespace, name, directory).await? {
        match outcome {
            Ok(()) => println!("{}: done", subject.folder),
            Err(error) => println!("{}: {error}", subject.folder),
        }
    }

    management.shut_down().await;
    Ok(())
}
