//! The requests that manage ACLs, users and quotas, written as briefly as a test can read them.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;
use spliceway_protocol::sasl::ScramHash;

use crate::harness::{Connection, Topic};

pub const PRODUCE_RATE: &str = "producer_byte_rate";
pub const CONSUME_RATE: &str = "consumer_byte_rate";

/// From `user=ann,client-id`, in which a part without a name is the default.
pub fn entity(parts: &str) -> Vec<QuotaEntityPart> {
    let part = |part: &str| {
        let (entity_type, name) = part.split_once('=').map_or((part, None), |(a, b)| (a, Some(b)));
        QuotaEntityPart { entity_type: entity_type.into(), entity_name: name.map(Into::into) }
    };
    parts.split_terminator(',').map(part).collect()
}

/// `None` removes a key.
pub fn alter_quotas(parts: &str, edits: &[(&str, Option<f64>)]) -> AlterClientQuotasRequest {
    let edit = |&(key, value): &(&str, Option<f64>)| QuotaEdit {
        key: key.into(),
        value: value.unwrap_or_default(),
        remove: value.is_none(),
    };
    let entry = QuotaAlteration { entity: entity(parts), ops: edits.iter().map(edit).collect() };
    AlterClientQuotasRequest { entries: vec![entry], validate_only: false }
}

#[track_caller]
pub fn set_quota(admin: &mut Connection, parts: &str, key: &str, rate: Option<f64>) {
    let altered = admin.ask(&alter_quotas(parts, &[(key, rate)])).entries.remove(0);
    assert_eq!(altered.error_code, ErrorCode::NONE, "{:?}", altered.error_message);
}

/// From words such as `ALLOW User:ann * READ TOPIC PREFIXED orders`, of which the third is the host.
pub fn acl(text: &str) -> AclCreation {
    fn code<T: ToString>(name: &str, of: fn(i8) -> T) -> T {
        (0..20).map(of).find(|code| code.to_string() == name).expect(name)
    }
    let words: [&str; 7] = Vec::from_iter(text.split(' ')).try_into().expect(text);
    let [permission, principal, host, operation, resource_type, pattern_type, name] = words;
    AclCreation {
        resource_type: code(resource_type, AclResourceType),
        resource_name: name.into(),
        resource_pattern_type: code(pattern_type, PatternType),
        principal: principal.into(),
        host: host.into(),
        operation: code(operation, AclOperation),
        permission_type: code(permission, AclPermission),
    }
}

/// From the same words, in which `-` is any name.
pub fn filter(text: &str) -> AclFilter {
    let (acl, unless_any) = (acl(text), |name: String| (name != "-").then_some(name));
    AclFilter {
        resource_type_filter: acl.resource_type,
        resource_name_filter: unless_any(acl.resource_name),
        pattern_type_filter: acl.resource_pattern_type,
        principal_filter: unless_any(acl.principal),
        host_filter: unless_any(acl.host),
        operation: acl.operation,
        permission_type: acl.permission_type,
    }
}

pub fn create_acls(texts: impl IntoIterator<Item: AsRef<str>>) -> CreateAclsRequest {
    CreateAclsRequest { creations: texts.into_iter().map(|text| acl(text.as_ref())).collect() }
}

#[track_caller]
pub fn add_acls(admin: &mut Connection, texts: impl IntoIterator<Item: AsRef<str>>) {
    for created in admin.ask(&create_acls(texts)).results {
        assert_eq!(created.error_code, ErrorCode::NONE, "{:?}", created.error_message);
    }
}

#[track_caller]
pub fn remove_acls(admin: &mut Connection, text: &str) {
    let deleted = admin.ask(&DeleteAclsRequest { filters: vec![filter(text)] });
    assert!(!deleted.filter_results[0].matching_acls.is_empty(), "{deleted:?}");
}

/// Every user of these tests has it.
pub const PASSWORD: &str = "correct horse";

pub fn credential(user: &str, hash: ScramHash) -> ScramCredentialUpsertion {
    let (salt, iterations) = (b"coarse salt", 4096);
    ScramCredentialUpsertion {
        name: user.into(),
        mechanism: if hash == ScramHash::Sha256 { 1 } else { 2 },
        iterations: iterations as i32,
        salt: salt[..].into(),
        salted_password: hash.salt_password(PASSWORD, salt, iterations).into(),
    }
}

pub fn set_credentials(
    upsertions: impl IntoIterator<Item = ScramCredentialUpsertion>,
) -> AlterUserScramCredentialsRequest {
    AlterUserScramCredentialsRequest { upsertions: Vec::from_iter(upsertions), deletions: vec![] }
}

pub fn delete_credential(user: &str, mechanism: i8) -> AlterUserScramCredentialsRequest {
    let deletions = vec![ScramCredentialDeletion { name: user.into(), mechanism }];
    AlterUserScramCredentialsRequest { deletions, upsertions: vec![] }
}

pub fn describe_users(names: &[&str]) -> DescribeUserScramCredentialsRequest {
    let users = names.iter().map(|&name| UserName { name: name.into() });
    DescribeUserScramCredentialsRequest { users: Some(users.collect()) }
}

pub fn start_transactions(id: &str) -> InitProducerIdRequest {
    let transactional_id = Some(id.into());
    InitProducerIdRequest {
        transactional_id,
        transaction_timeout_ms: 600_000,
        ..Default::default()
    }
}

/// To the transaction that has the topic's name, in the fields of every version.
pub fn add_partition(topic: &Topic, producer_id: i64) -> AddPartitionsToTxnRequest {
    let transactional_id = topic.name.clone();
    let topics = vec![TxnTopic { name: topic.name.clone(), partitions: vec![0] }];
    let addition = TxnAddition {
        transactional_id: transactional_id.clone(),
        producer_id,
        topics: topics.clone(),
        ..Default::default()
    };
    AddPartitionsToTxnRequest {
        transactions: vec![addition],
        transactional_id,
        producer_id,
        producer_epoch: 0,
        topics,
    }
}
