//! Server-side apply of many objects at once, with a result for each.

mod diff;
mod object;
mod send;

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;

pub use object::Identity;

use self::object::Object;
use self::send::{Ready, Sender};
use crate::Cluster;

/// The field manager.
const MANAGER: &str = "muster";
const WAVES: usize = 4;
const AT_ONCE: usize = 32;

/// Picks objects by their labels.
pub type Selector<'a> = dyn Fn(&BTreeMap<String, String>) -> bool + Sync + 'a;

/// How objects are applied.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// For objects that name none. The default is the context's.
    pub namespace: Option<&'a str>,
    /// Objects that it does not pick are skipped.
    pub selector: Option<&'a Selector<'a>>,
    /// Takes over the fields that other managers own.
    pub force: bool,
    /// Changes nothing, and gives diffs.
    pub dry_run: bool,
    /// The names for `generateName` follow from it.
    pub seed: &'a str,
}

/// What became of an object, or in a dry run what would. No Secret's value is in it.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It is new. A dry run gives the diff.
    Created(Option<String>),
    /// It has changed. A dry run gives the diff.
    Configured(Option<String>),
    /// It was so already.
    Unchanged,
    /// It was not sent, for this reason.
    Skipped(String),
    /// Other managers own fields that it would change. The text names them.
    Conflict(String),
    /// It failed, for this reason.
    Failed(String),
}

impl Cluster {
    /// Applies each object, whatever becomes of the others. The results are in the order given.
    pub async fn apply(
        &self,
        objects: Vec<Value>,
        options: Options<'_>,
    ) -> Vec<(Identity, Outcome)> {
        let (mut results, mut waves) = (Vec::new(), <[Vec<_>; WAVES]>::default());
        for (index, body) in objects.into_iter().enumerate() {
            let mut object = Object::new(body, &format!("{}.{index}", options.seed));
            results.push((
                object.id.clone(),
                Outcome::Skipped("the selector does not match".to_owned()),
            ));
            if options.selector.is_none_or(|picks| picks(&object.labels())) {
                match object.prepare() {
                    Ok(()) => waves[object.id.wave()].push((index, object)),
                    Err(reason) => results[index].1 = Outcome::Failed(reason),
                }
            }
        }
        let mut sender = Sender::new(self, options);
        for wave in waves {
            let mut ready = Vec::new();
            for (index, object) in wave {
                match sender.place(object).await {
                    Ok(one) => ready.push((index, one)),
                    Err(outcome) => results[index].1 = outcome,
                }
            }
            ready
                .iter()
                .for_each(|(index, one)| results[*index].0 = one.object.id.clone());
            for index in drop_repeats(&mut ready) {
                results[index].1 = Outcome::Skipped("a later object has the same name".to_owned());
            }
            sender.look_ahead(crowded(&ready)).await;
            let sends: Vec<_> = ready
                .iter()
                .enumerate()
                .map(|(place, (_, one))| sender.send(one).map(move |outcome| (place, outcome)))
                .collect();
            for (place, outcome) in stream::iter(sends)
                .buffer_unordered(AT_ONCE)
                .collect::<Vec<_>>()
                .await
            {
                let (index, one) = &ready[place];
                sender.note(&one.object, &outcome);
                results[*index].1 = outcome;
            }
        }
        results
    }
}

/// Sent at once, either of two copies could win. Returns the positions of all but the last.
fn drop_repeats(ready: &mut Vec<(usize, Ready)>) -> HashSet<usize> {
    let mut last = HashMap::new();
    let repeats: HashSet<_> = ready
        .iter()
        .filter_map(
            |(
                index,
                Ready {
                    object: Object { id, .. },
                    ..
                },
            )| { last.insert((id.group(), &id.kind, &id.namespace, &id.name), *index) },
        )
        .collect();
    ready.retain(|(index, _)| !repeats.contains(index));
    repeats
}

/// The collections with so many of these objects that one list costs less than reading each.
fn crowded(ready: &[(usize, Ready)]) -> Vec<String> {
    let mut counts = HashMap::<_, usize>::new();
    ready
        .iter()
        .for_each(|(_, one)| *counts.entry(one.api.resource_url()).or_default() += 1);
    counts
        .into_iter()
        .filter(|(_, count)| *count >= 16)
        .map(|(url, _)| url.to_owned())
        .collect()
}
