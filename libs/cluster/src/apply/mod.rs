//! Server-side apply of many objects at once, with a result for each.
//!
//! Objects are sent in phases, so that each comes after those that it may need. Within a phase,
//! they are sent concurrently.

mod crd;
mod diff;
mod object;
mod outcome;
mod ownership;
mod secret;
mod send;

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

pub use self::object::Identity;
use self::object::{Object, Phase};
pub use self::outcome::Outcome;
use self::send::{Resolved, Sender};
use crate::Cluster;

/// The field manager under which objects are applied.
const FIELD_MANAGER: &str = "muster";

/// A function that picks objects by their labels.
pub type Selector<'a> = dyn Fn(&BTreeMap<String, String>) -> bool + Sync + 'a;

/// The options of [`Cluster::apply`].
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// The namespace of objects that name none. The default is the context's.
    pub namespace: Option<&'a str>,
    /// Picks the objects to apply. The others are skipped.
    pub selector: Option<&'a Selector<'a>>,
    /// Takes over the fields that other managers own.
    pub force: bool,
    /// Changes nothing, and gives diffs.
    pub dry_run: bool,
    /// Determines the names of objects with a `generateName`, so that applying again with the same
    /// seed creates no second copy.
    pub seed: &'a str,
}

/// The result for each object, by the object's position in the input.
type Results = BTreeMap<usize, (Identity, Outcome)>;

impl Cluster {
    /// Applies each object, whatever becomes of the others. The results are in the order given.
    pub async fn apply(
        &self,
        objects: Vec<Value>,
        options: Options<'_>,
    ) -> Vec<(Identity, Outcome)> {
        let mut results = Results::new();
        let phases = sort_into_phases(objects, options, &mut results);

        let mut sender = Sender::new(self, options);
        for objects in phases.into_values() {
            apply_phase(&mut sender, objects, &mut results).await;
        }
        results.into_values().collect()
    }
}

/// Groups the objects to send by phase. One that is not selected or not valid gets its result.
fn sort_into_phases(
    bodies: Vec<Value>,
    options: Options<'_>,
    results: &mut Results,
) -> BTreeMap<Phase, Vec<Object>> {
    let mut phases = BTreeMap::<Phase, Vec<Object>>::new();
    for (position, body) in bodies.into_iter().enumerate() {
        let mut object = Object::new(body, position, options.seed);

        let is_selected = options
            .selector
            .is_none_or(|selects| selects(&object.labels()));
        if !is_selected {
            let outcome = Outcome::Skipped("the selector does not match".to_owned());
            results.insert(position, (object.id, outcome));
        } else if let Err(reason) = object.prepare() {
            results.insert(position, (object.id, Outcome::Failed(reason)));
        } else {
            phases.entry(object.id.phase()).or_default().push(object);
        }
    }
    phases
}

async fn apply_phase(sender: &mut Sender<'_>, objects: Vec<Object>, results: &mut Results) {
    let mut resolved = Vec::new();
    for mut object in objects {
        match sender.resolve(&mut object).await {
            Ok(api) => resolved.push(Resolved { object, api }),
            Err(outcome) => {
                results.insert(object.position, (object.id, outcome));
            }
        }
    }
    let resolved = skip_duplicates(resolved, results);

    let outcomes = sender.send_all(&resolved).await;
    for (Resolved { object, .. }, outcome) in resolved.into_iter().zip(outcomes) {
        results.insert(object.position, (object.id, outcome));
    }
}

/// Keeps only the last of the objects that have one name. Sent together, any of them could win.
fn skip_duplicates(mut resolved: Vec<Resolved>, results: &mut Results) -> Vec<Resolved> {
    let mut latest = HashMap::new();
    for Resolved { object, .. } in &resolved {
        let id = &object.id;
        let key = (id.group(), &id.kind, &id.namespace, &id.name);
        if let Some(earlier) = latest.insert(key, object) {
            let outcome = Outcome::Skipped("a later object has the same name".to_owned());
            results.insert(earlier.position, (earlier.id.clone(), outcome));
        }
    }

    resolved.retain(|Resolved { object, .. }| !results.contains_key(&object.position));
    resolved
}
