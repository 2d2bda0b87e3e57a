//! Checks the hosts of an inventory against each other.

use std::collections::HashMap;

use super::listing::Listing;
use super::location::LocatedProblem;
use crate::job::target::SSH_PORT;

/// Two hosts with the same name or address. It is an error if either of them is selected, because
/// nothing shows which one is wrong.
pub(super) struct Conflict {
    pub(super) hosts: [usize; 2],
    pub(super) problem: LocatedProblem,
}

/// Finds each host that repeats a name, or an address and port within one site.
pub(super) fn duplicates(listings: &[Listing]) -> Vec<Conflict> {
    let mut index_by_name = HashMap::new();
    let mut index_by_endpoint = HashMap::new();
    let mut conflicts = Vec::new();

    for (index, listing) in listings.iter().enumerate() {
        // With an invalid port or site, a host would seem to be somewhere that it is not.
        let address = listing.address.as_ref();
        let same_endpoint = address
            .filter(|_| listing.problems.is_empty())
            .and_then(|address| {
                let port = listing.settings.reach.port.map_or(SSH_PORT, u16::from);
                let endpoint = (listing.site(), address.to_lowercase(), port);
                Some((index_by_endpoint.insert(endpoint, index)?, address))
            });
        let name = listing.name.as_ref();
        let same_name = name.and_then(|name| Some((index_by_name.insert(name, index)?, name)));

        let mut add = |earlier: usize, message: String| {
            let other = listings[earlier].location.seen_from(&listing.location);
            conflicts.push(Conflict {
                hosts: [earlier, index],
                problem: listing.location.problem("", format!("{other} {message}")),
            });
        };
        if let Some((earlier, name)) = same_name {
            add(
                earlier,
                format!("also has the name {name}; give each host its own name"),
            );
        }
        if let Some((earlier, address)) = same_endpoint
            && same_name.is_none_or(|(other, _)| other != earlier)
        {
            add(
                earlier,
                format!(
                    "also has the address {address}; remove one of the hosts, or put them in \
                     different sites"
                ),
            );
        }
    }
    conflicts
}

/// Reports the first of these hosts that has no site. Call it only if some host has a site.
pub(super) fn missing_site<'a>(
    listings: impl Iterator<Item = &'a Listing>,
) -> Option<LocatedProblem> {
    let mut without_site =
        listings.filter(|listing| listing.problems.is_empty() && listing.site().is_none());
    let first = without_site.next()?;

    let subject = match without_site.count() {
        0 => format!("{} has", first.title),
        others => format!("{} and {others} more have", first.title),
    };
    let message = format!(
        "{subject} no site, but other hosts do; give every host a site, so that Muster connects \
         to it from the right network"
    );
    Some(first.location.problem("", message))
}
