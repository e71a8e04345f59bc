//! Managing ACLs, users and quotas, with good requests and bad ones.

use std::fmt::Debug;

use spliceway_protocol::messages::*;
use spliceway_protocol::sasl::ScramHash::{Sha256, Sha512};

use super::Transcript;
use crate::harness::records::{batch, noise};
use crate::harness::requests;
use crate::requests::*;
use crate::site::Site;

pub fn run(site: &Site, transcript: &mut Transcript) {
    acls(site, transcript);
    bad_acls(site, transcript);
    users(site, transcript);
    changing_quotas(site, transcript);
    describing_quotas(site, transcript);
    throttling(site, transcript);
}

/// For lists whose order is that of a hash table in Kafka.
fn unordered(items: impl IntoIterator<Item: Debug>) -> Vec<String> {
    let mut items = Vec::from_iter(items.into_iter().map(|item| format!("{item:?}")));
    items.sort();
    items
}

fn acls(site: &Site, transcript: &mut Transcript) {
    let acls = [
        "ALLOW User:a * READ TOPIC LITERAL ab",
        "ALLOW User:a * READ TOPIC LITERAL ab",
        "DENY User:a 10.0.0.1 WRITE TOPIC LITERAL ab",
        "ALLOW User:b * ALL TOPIC PREFIXED a",
        "ALLOW User:b * READ TOPIC PREFIXED ab",
        "ALLOW User:b * READ TOPIC PREFIXED abc",
        "ALLOW User:c * READ TOPIC LITERAL *",
        "ALLOW User:c * READ TOPIC PREFIXED *",
        "ALLOW User:* * READ GROUP LITERAL ab",
        "ALLOW Group:d * CREATE_TOKENS USER LITERAL ab",
    ];
    transcript.ask("creating ACLs", site.admin(), &create_acls(acls));
    site.settle();
    let filters = [
        "ANY - - ANY ANY ANY -",
        "ANY - - ANY ANY ANY ab",
        "ANY - - ANY TOPIC MATCH ab",
        "ANY - - ANY TOPIC MATCH -",
        "ANY - - ANY TOPIC LITERAL *",
        "ANY - - ANY ANY PREFIXED -",
        "ANY User:a - ANY ANY ANY -",
        "ANY - * ALL ANY ANY -",
        "ANY - 10.0.0.1 ANY ANY ANY -",
        "DENY - - READ ANY ANY -",
    ];
    for text in filters {
        let found = site.admin().ask(&filter(text)).resources;
        let each = found.iter().flat_map(|it| {
            it.acls.iter().map(|acl| (it.resource_type, it.pattern_type, &it.resource_name, acl))
        });
        transcript.note(format!("ACLs like {text}"), &unordered(each));
    }
    for texts in [&filters[6..], &filters[1..3], &filters[..1]] {
        let request = DeleteAclsRequest { filters: texts.iter().map(|it| filter(it)).collect() };
        for (text, mut result) in texts.iter().zip(site.admin().ask(&request).filter_results) {
            result.matching_acls.iter_mut().for_each(|acl| acl.error_message = None);
            transcript.note(
                format!("deleting {text}"),
                &(result.error_code, unordered(result.matching_acls)),
            );
        }
    }
}

fn bad_acls(site: &Site, transcript: &mut Transcript) {
    let acls = [
        "ALLOW User:a * READ TOPIC LITERAL ",
        "ALLOW User:a * ALTER CLUSTER LITERAL other",
        "ALLOW a * READ TOPIC LITERAL t",
        "ALLOW User:a  READ TOPIC LITERAL t",
        "ALLOW User:a 10.0.0.0/33 READ TOPIC LITERAL t",
        "ALLOW User:a 10.0.0.5/8 READ TOPIC LITERAL t",
        "ALLOW User:a ::1/128 READ TOPIC LITERAL t",
        "ALLOW User:a * READ TOPIC MATCH t",
        "ALLOW User:a * ANY TOPIC LITERAL t",
        "ALLOW User:a * UNKNOWN TOPIC LITERAL t",
    ];
    for text in acls {
        transcript.ask(format!("the ACL {text}"), site.admin(), &create_acls([text]));
    }
}

fn users(site: &Site, transcript: &mut Transcript) {
    let good = || credential("ann", Sha256);
    let both = AlterUserScramCredentialsRequest {
        upsertions: vec![good()],
        ..delete_credential("ann", 2)
    };
    let changes = [
        ("two users", set_credentials([good(), credential("bob", Sha256)])),
        ("a second mechanism", set_credentials([credential("ann", Sha512)])),
        ("one user twice", set_credentials([good(), credential("ann", Sha512)])),
        ("setting and deleting", both),
        ("no name", set_credentials([credential("", Sha256)])),
        ("no mechanism", set_credentials([ScramCredentialUpsertion { mechanism: 3, ..good() }])),
        (
            "too few rounds",
            set_credentials([ScramCredentialUpsertion { iterations: 4095, ..good() }]),
        ),
        (
            "too many rounds",
            set_credentials([ScramCredentialUpsertion { iterations: 16385, ..good() }]),
        ),
        ("deleting what is missing", delete_credential("bob", 2)),
        ("deleting the last", delete_credential("bob", 1)),
    ];
    for (step, request) in changes {
        let results = site.admin().ask(&request).results;
        transcript.note(step, &unordered(results.iter().map(|it| (&it.user, it.error_code))));
    }
    site.settle();
    for names in [&[][..], &["ann", "bob"], &["ann", "ann"]] {
        let results = site.admin().ask(&describe_users(names)).results;
        let each =
            results.iter().map(|it| (&it.user, it.error_code, unordered(&it.credential_infos)));
        transcript.note(format!("the users {names:?}"), &unordered(each));
    }
}

fn changing_quotas(site: &Site, transcript: &mut Transcript) {
    let mut alter = |step: &str, request: AlterClientQuotasRequest| {
        let entries = site.admin().ask(&request).entries;
        let each = entries.iter().map(|it| (unordered(&it.entity), it.error_code));
        transcript.note(format!("a quota {step}"), &unordered(each));
    };
    let rates = [(PRODUCE_RATE, Some(1e9)), (CONSUME_RATE, Some(2e9))];
    let good = ["user=a", "user=a,client-id", "client-id=c,user=b", "client-id=c", "client-id"];
    for parts in good.into_iter().chain(["", "user=", "group=g", "user=a,ip=127.0.0.1"]) {
        alter(&format!("for {parts:?}"), alter_quotas(parts, &rates));
    }
    for rate in [0.0, -1.0, 1.5, 1e19, f64::INFINITY] {
        alter(&format!("of {rate}"), alter_quotas("user=bad", &[(PRODUCE_RATE, Some(rate))]));
    }
    alter("that is unknown", alter_quotas("user=bad", &[("speed", Some(1.0))]));
    alter("that is named twice", alter_quotas("user=bad", &[rates[0], rates[0]]));
    alter(
        "on trial",
        AlterClientQuotasRequest { validate_only: true, ..alter_quotas("user=bad", &rates) },
    );
    alter("that is removed", alter_quotas("user=a", &[(CONSUME_RATE, None), ("speed", None)]));
    alter("that is removed in full", alter_quotas("client-id", &rates.map(|(key, _)| (key, None))));
}

fn describing_quotas(site: &Site, transcript: &mut Transcript) {
    site.settle();
    let (exact, default, any) =
        (QuotaMatchType::EXACT, QuotaMatchType::DEFAULT, QuotaMatchType::SPECIFIED);
    let filters = [
        ("", any),
        ("user", any),
        ("user,client-id", any),
        ("user=a", exact),
        ("user=b,client-id=c", exact),
        ("client-id", default),
        ("ip", any),
        ("ip,user", any),
        ("user,user", any),
        ("group", any),
        ("user", exact),
        ("user=a", default),
        ("user", QuotaMatchType(3)),
    ];
    for ((parts, match_type), strict) in
        filters.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let filter = |part: QuotaEntityPart| QuotaFilter {
            entity_type: part.entity_type,
            match_type,
            name: part.entity_name,
        };
        let components = entity(parts).into_iter().map(filter).collect();
        let found = site.admin().ask(&DescribeClientQuotasRequest { components, strict });
        let each =
            found.entries.iter().flatten().map(|it| (unordered(&it.entity), unordered(&it.values)));
        transcript.note(
            format!("quotas of {match_type} {parts:?}, {strict}"),
            &(found.error_code, unordered(each)),
        );
    }
}

/// At this rate a second is 1,000 bytes, so what the two count differently rounds away.
fn throttling(site: &Site, transcript: &mut Transcript) {
    let topic = site.admin().create_topic("throttled", 1, &[]);
    site.add_users(["root"]);
    set_quota(&mut site.admin(), "user=root", PRODUCE_RATE, Some(1000.0));
    site.settle();
    let write = requests::produce(&topic, 0, batch([noise(1, 100_000)]).to_bytes());
    let seconds = site.log_in("root").ask(&write).throttle_time_ms / 1000;
    transcript.note("the pause of a super user", &seconds);
}
