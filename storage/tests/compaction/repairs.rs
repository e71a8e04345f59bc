//! Repairs between logs that are compacted differently.

use spliceway_protocol::LeaderEpoch;

use crate::cleaner::eager;
use crate::support::Owner;

fn written() -> Owner {
    let mut owner = Owner::new(eager());
    owner.log.begin_epoch(LeaderEpoch(0));
    owner.segment("a b c d e");
    owner.segment("b d e");
    owner
}

fn cleaned() -> Owner {
    let mut owner = written();
    owner.clean();
    owner
}

#[test]
fn a_log_is_mended_from_one_that_is_more_or_less_compacted() {
    let expected = cleaned().summary();
    for (make, lender) in [(written as fn() -> Owner, cleaned()), (cleaned, written())] {
        let size = make().disk.content(&make().files(".log")[0]).unwrap().len();
        for at in (30..size).step_by(74) {
            let mut owner = make();
            let path = owner.files(".log").remove(0);
            let mut bytes = owner.disk.content(&path).unwrap();
            bytes[at] ^= 1;
            owner.disk.set_content(&path, &bytes);
            assert_eq!((owner.scrub().unwrap().len(), owner.filth()), (1, None));

            owner.repair_from(&lender).unwrap();
            owner.checkpoint().and_then(|()| owner.reopen()).unwrap();
            owner.clean();
            assert_eq!((owner.scrub().unwrap(), owner.summary()), (vec![], expected.clone()));
            owner.assert_no_leftovers();
        }
    }
}
