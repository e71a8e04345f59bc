//! Every API that the broker advertises refuses a caller who has not logged in, and one who has no
//! rights.

use std::collections::BTreeSet;

use spliceway_protocol::ApiKey;
use spliceway_protocol::client::ClientError;
use spliceway_protocol::messages::*;

use crate::cases::{self, Case, Refusal};
use crate::harness::{Connection, Group, Topic, requests};
use crate::requests::{add_acls, describe_users};
use crate::site::Site;

const SECRET: &str = "orders";

/// All that the cases would change.
fn state(site: &Site, topic: &Topic) -> String {
    let mut admin = site.admin();
    let configs = |(resource_type, name): (_, &str)| DescribeConfigsResource {
        resource_type,
        resource_name: name.into(),
        configuration_keys: None,
    };
    let resources = [(ResourceType::TOPIC, SECRET), (ResourceType::BROKER, "")].map(configs).into();
    let parts = (
        admin.ask(&MetadataRequest { topics: None, ..requests::metadata(&[]) }),
        admin.ask(&DescribeConfigsRequest { resources, ..Default::default() }),
        admin.offsets(topic, 0),
        Group::new(SECRET, [site.trusted]).offsets(),
        admin.ask(&ListGroupsRequest::default()),
        admin.ask(&DescribeTransactionsRequest { transactional_ids: vec![SECRET.into()] }),
        admin.ask(&AclFilter::default()),
        admin.ask(&describe_users(&[])),
        admin.ask(&DescribeClientQuotasRequest::default()),
    );
    format!("{parts:#?}")
}

fn assert_complete(site: &Site, cases: &[Case]) {
    let advertised = site.admin().call(0, &ApiVersionsRequest::default()).unwrap().api_keys;
    let served = advertised.iter().map(|api| ApiKey::from_wire(api.api_key).unwrap());
    let covered = BTreeSet::from_iter(cases.iter().map(|case| case.api).chain(cases::OPEN));
    assert_eq!(BTreeSet::from_iter(served), covered, "each API needs a case in cases.rs");
}

#[test]
fn every_api_refuses_an_unauthenticated_and_an_unauthorised_caller() {
    let (_broker, site) = Site::spliceway();
    let topic = site.furnish(&[SECRET]).remove(0);
    site.add_users(["nobody"]);
    add_acls(
        &mut site.admin(),
        [format!("ALLOW User:{SECRET}-friend * ALL TOPIC LITERAL elsewhere")],
    );
    let (cases, before) = (cases::guarded(&topic), state(&site, &topic));
    assert_complete(&site, &cases);

    let mut nobody = site.log_in("nobody");
    let of_nothing = cases::guarded(&Topic { name: "ghosts".into(), id: topic.id });
    for (case, of_nothing) in cases.iter().zip(of_nothing) {
        for version in case.versions.clone() {
            let step = format!("{} v{version}", case.name);
            // The anonymous user is a super user here, so only the login stands in its way.
            let answer = (case.ask)(&mut Connection::open(site.guarded), version);
            assert!(matches!(answer, Err(ClientError::Closed)), "{step}: {answer:?}");

            let mut ask =
                |case: &Case| format!("{:?}", (case.ask)(&mut nobody, version).expect(&step));
            let answer = ask(case);
            let is_refused = match case.refusal {
                Refusal::Code(code) => answer.contains(&format!("error_code: {code}")),
                Refusal::Omission => !answer.contains(SECRET),
            };
            assert!(is_refused, "{step}: {answer}");
            assert_eq!(
                ask(&of_nothing).replace("ghosts", SECRET),
                answer,
                "{step} tells what exists"
            );
        }
    }
    assert_eq!(state(&site, &topic), before);
}
