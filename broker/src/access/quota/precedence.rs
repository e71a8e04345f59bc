//! Which of the quotas that could hold for a client does (KIP-55).

use spliceway_replication::{Flow, QuotaEntity, QuotaName, Quotas};

/// A rate, and those who share it. A part that is `None` does not set them apart.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Share<'a> {
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
    pub flow: Flow,
    pub rate: u64,
}

/// The user counts for more than the client id, and a name for more than the default.
pub(super) fn find<'a>(
    quotas: &Quotas,
    flow: Flow,
    user: &'a str,
    client_id: &'a str,
) -> Option<Share<'a>> {
    let choices =
        |name: &str| [Some(QuotaName::Named(name.into())), Some(QuotaName::Default), None];
    let mut entities = choices(user).into_iter().flat_map(|user| {
        choices(client_id).map(|client_id| QuotaEntity { user: user.clone(), client_id })
    });
    entities.find_map(|entity| {
        let rate = quotas.rate(&entity, flow)?;
        let (user, client_id) = (entity.user.map(|_| user), entity.client_id.map(|_| client_id));
        Some(Share { user, client_id, flow, rate })
    })
}

#[cfg(test)]
mod tests {
    use spliceway_replication::{Image, Record};

    use super::*;

    #[test]
    fn each_of_kafkas_eight_levels_beats_those_below_it() {
        let (named, default) =
            (|name: &str| Some(QuotaName::Named(name.into())), Some(QuotaName::Default));
        let weakest_first = [
            (None, default.clone()),
            (None, named("app")),
            (default.clone(), None),
            (default.clone(), default.clone()),
            (default.clone(), named("app")),
            (named("ann"), None),
            (named("ann"), default.clone()),
            (named("ann"), named("app")),
        ];
        let mut image = Image::default();
        for (rate, (user, client_id)) in (1..).zip(weakest_first) {
            let expected = Share {
                user: user.as_ref().map(|_| "ann"),
                client_id: client_id.as_ref().map(|_| "app"),
                flow: Flow::Produce,
                rate,
            };
            let (entity, rates) =
                (QuotaEntity { user, client_id }, [(Flow::Produce, Some(rate))].into());
            image.apply(&Record::SetQuotas { entity, rates }).unwrap();
            assert_eq!(find(image.quotas(), Flow::Produce, "ann", "app"), Some(expected));
            assert_eq!(find(image.quotas(), Flow::Consume, "ann", "app"), None);
        }
        assert_eq!(find(image.quotas(), Flow::Produce, "bob", "other").unwrap().rate, 4);
    }
}
