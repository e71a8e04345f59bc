//! The formats that groups keep in opaque bytes.

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::Sample;
use crate::group::*;

fn encoded(record: &GroupRecord) -> (Bytes, Option<Bytes>) {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    record.encode_key("g", &mut key);
    record.encode_value(&mut value);
    (key.into(), (!value.is_empty()).then(|| value.into()))
}

fn one_of_each(rng: &mut Rng) -> [GroupRecord; 8] {
    let value = Option::sample(rng).map(|offset| StoredOffset { expire_timestamp: -1, ..offset });
    [
        GroupRecord::Offset { topic: Sample::sample(rng), partition: 3, value },
        GroupRecord::Classic(Sample::sample(rng)),
        GroupRecord::Epoch(Sample::sample(rng)),
        GroupRecord::Member(Sample::sample(rng), Sample::sample(rng)),
        GroupRecord::TargetEpoch(Sample::sample(rng)),
        GroupRecord::Target(Sample::sample(rng), Sample::sample(rng)),
        GroupRecord::Progress(Sample::sample(rng), Sample::sample(rng)),
        GroupRecord::Matches { regex: Sample::sample(rng), value: Sample::sample(rng) },
    ]
}

#[test]
fn records_read_back_whole_and_not_when_cut_short() {
    let mut rng = Rng::with_seed(1);
    for record in (0..50).flat_map(|_| one_of_each(&mut rng)) {
        let (key, value) = encoded(&record);
        assert_eq!(GroupRecord::decode(&key, value.as_ref()), Ok(Some(("g".into(), record))));
        let value = value.unwrap_or_default();
        for cut in 0..value.len() {
            assert!(GroupRecord::decode(&key, Some(&value.slice(..cut))).is_err());
        }
    }
}

#[test]
fn records_of_other_kinds_of_group_are_passed_over() {
    let share_group = Bytes::from_static(b"\0\x0b\0\x01g");
    assert_eq!(GroupRecord::decode(&share_group, None), Ok(None));
}

#[test]
fn a_group_belongs_to_the_partition_of_its_java_hash() {
    assert_eq!(partition_of("hello", 50), 99_162_322 % 50);
    // The hash of this word is the smallest integer, which has no absolute value.
    assert_eq!(partition_of("polygenelubricants", 50), 0);
    assert_eq!(partition_of("😀", 50), (0xd83d * 31 + 0xde00) % 50);
}

fn rewritten<T: Decodable + Encodable>(ours: &Bytes, version: i16) -> Bytes {
    let mut written = BytesMut::from(&version.to_be_bytes()[..]);
    T::decode(&mut ours.slice(2..), version).unwrap().encode(&mut written, version).unwrap();
    written.freeze()
}

#[test]
fn the_oracle_agrees_on_subscriptions_and_assignments() {
    let mut rng = Rng::with_seed(1);
    for version in (0..=3).flat_map(|version| [version; 20]) {
        let ours = Subscription::sample(&mut rng).to_bytes(version);
        assert_eq!(rewritten::<ConsumerProtocolSubscription>(&ours, version), ours);
        assert_eq!(Subscription::from_bytes(&ours).unwrap().to_bytes(version), ours);

        let ours = MemberAssignment::sample(&mut rng).to_bytes(version);
        assert_eq!(rewritten::<ConsumerProtocolAssignment>(&ours, version), ours);
        assert_eq!(MemberAssignment::from_bytes(&ours).unwrap().to_bytes(version), ours);
    }
}
