//! Several members, over loopback.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use spliceway_protocol::BrokerId;
use tempfile::{TempDir, tempdir};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use super::snapshot;
use crate::quorum::codec::Stored;
use crate::quorum::messages::Request;
use crate::{MemberChange, MemberError, OpenError, Peers, Quorum, Record};

/// A node's port and disk. The port stays its own while it is stopped.
struct Site {
    id: BrokerId,
    port: TcpSocket,
    dir: TempDir,
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Site {
    fn new(id: i32) -> Self {
        Self {
            id: BrokerId(id),
            port: bind((Ipv4Addr::LOCALHOST, 0).into()),
            dir: tempdir().unwrap(),
        }
    }

    fn address(&self) -> SocketAddr {
        self.port.local_addr().unwrap()
    }

    async fn try_start(&self, voters: &[Site]) -> Result<Quorum, OpenError> {
        let peers = Peers {
            listener: bind(self.address()).listen(64).unwrap(),
            address: self.address().to_string(),
            voters: BTreeMap::from_iter(voters.iter().map(|it| (it.id, it.address().to_string()))),
            election_timeout: Duration::from_millis(500),
            guard: None,
        };
        Ok(Quorum::join(&self.dir, self.id, peers).await?.0)
    }

    async fn start(&self, voters: &[Site]) -> Quorum {
        self.try_start(voters).await.unwrap()
    }
}

async fn three() -> ([Site; 3], [Quorum; 3]) {
    let sites = [1, 2, 3].map(Site::new);
    let nodes =
        tokio::join!(sites[0].start(&sites), sites[1].start(&sites), sites[2].start(&sites));
    (sites, nodes.into())
}

/// Commits something, through an election if need be, and returns its version.
async fn write(node: &Quorum) -> u64 {
    loop {
        if let Ok(committed) = node.propose(vec![Record::AllocateProducerIds { count: 1 }]).await {
            return committed.version;
        }
    }
}

async fn voters(node: &Quorum) -> Vec<(i32, bool)> {
    let members = node.describe().await.unwrap().members;
    members.iter().map(|member| (member.id.node.0, member.is_voter)).collect()
}

#[tokio::test]
async fn nothing_is_founded_until_every_voter_has_said_that_it_is_empty() {
    let sites = [1, 2, 3].map(Site::new);
    let mut two =
        std::pin::pin!(async { tokio::join!(sites[0].start(&sites), sites[1].start(&sites)) });
    assert!(timeout(Duration::from_millis(500), &mut two).await.is_err());
    let ((first, _second), third) = tokio::join!(two, sites[2].start(&sites));
    assert_eq!(voters(&third).await, [(1, true), (2, true), (3, true)]);
    assert_eq!(first.image().cluster_id(), third.image().cluster_id());
}

#[tokio::test]
async fn the_others_go_on_without_their_leader_which_returns_to_a_snapshot() {
    let (sites, nodes) = three().await;
    let leader = nodes[0].describe().await.unwrap().leader.0 as usize - 1;
    nodes[leader].shutdown().await;
    let others = [&nodes[(leader + 1) % 3], &nodes[(leader + 2) % 3]];
    let version = write(others[0]).await;
    for node in others {
        node.catch_up().await.unwrap();
        snapshot(node).await;
    }
    assert!(sites[leader].start(&sites).await.image().version() >= version);
}

#[tokio::test]
async fn a_wiped_voter_takes_its_own_place() {
    let (mut sites, nodes) = three().await;
    let version = write(&nodes[1]).await;
    nodes[0].shutdown().await;
    sites[0].dir = tempdir().unwrap();
    let wiped = sites[0].start(&sites).await;
    assert!(wiped.image().version() > version);
    assert_eq!(voters(&wiped).await, [(1, true), (2, true), (3, true)]);
    nodes[1].shutdown().await;
    write(&wiped).await;
}

#[tokio::test]
async fn two_wiped_voters_do_not_outvote_the_third() {
    let (mut sites, nodes) = three().await;
    let cluster = nodes[2].image().cluster_id();
    for (site, node) in sites.iter_mut().zip(&nodes).take(2) {
        node.shutdown().await;
        site.dir = tempdir().unwrap();
    }
    let either = async {
        tokio::select! {
            _ = sites[0].start(&sites) => {}
            _ = sites[1].start(&sites) => {}
        }
    };
    assert!(timeout(Duration::from_secs(2), either).await.is_err());
    assert_eq!(nodes[2].image().cluster_id(), cluster);
}

#[tokio::test]
async fn a_node_that_is_not_listed_has_no_vote_until_it_is_given_one() {
    let (sites, nodes) = three().await;
    let site = Site::new(4);
    let fourth = site.start(&sites).await;
    assert_eq!(voters(&fourth).await[3], (4, false));

    let change = async |change| fourth.change_members(change).await.unwrap();
    assert_eq!(change(MemberChange::Demote(fourth.member())).await, Err(MemberError::NotAVoter));
    change(MemberChange::Promote(fourth.member())).await.unwrap();
    change(MemberChange::Demote(nodes[2].member())).await.unwrap();
    assert_eq!(voters(&fourth).await, [(1, true), (2, true), (4, true)]);
}

#[tokio::test]
async fn a_leader_hands_over() {
    let (_sites, nodes) = three().await;
    let leader = nodes[0].describe().await.unwrap().leader;
    let node = &nodes[leader.0 as usize - 1];
    while node.describe().await.unwrap().leader == leader {
        node.hand_over().await;
    }
    write(node).await;
}

#[tokio::test]
async fn a_running_nodes_id_and_another_clusters_directory_are_refused() {
    let (sites, _nodes) = three().await;
    let twin = Site::new(2).try_start(&sites).await.err().unwrap().to_string();
    assert!(
        twin.contains(&format!("node 2 is already running at {}", sites[1].address())),
        "{twin}"
    );

    let stranger = Site::new(4);
    Quorum::open(&stranger.dir, Some(stranger.id)).await.unwrap().shutdown().await;
    assert!(matches!(stranger.try_start(&sites).await, Err(OpenError::WrongCluster { .. })));
}

#[tokio::test]
async fn a_member_does_not_run_alone() {
    let (sites, nodes) = three().await;
    nodes[0].shutdown().await;
    assert!(matches!(Quorum::open(&sites[0].dir, None).await, Err(OpenError::NotAlone { .. })));
}

#[tokio::test]
async fn the_port_turns_away_clients_and_newer_versions() {
    let sites = [Site::new(1)];
    let node = sites[0].start(&sites).await;
    let answer_to = async |bytes: &[u8]| {
        let (mut stream, mut answer) =
            (TcpStream::connect(sites[0].address()).await.unwrap(), vec![]);
        stream.write_all(bytes).await.unwrap();
        _ = stream.read_to_end(&mut answer).await;
        String::from_utf8_lossy(&answer).into_owned()
    };
    assert_eq!(answer_to(b"\0\0\0\x0a\0\x12\0\0").await, "");
    assert_eq!(answer_to(b"SPLWNODE\0\0\0\x02\xff\xff\xff\xff").await, "");
    assert!(answer_to(b"SPLWNODE\0\0\0\x03").await.ends_with("speaks version 2, not version 3"));
    write(&node).await;
}

#[test]
fn a_request_that_is_cut_short_is_refused() {
    let request = Request::Propose([Record::AllocateProducerIds { count: 1 }].into()).to_bytes();
    assert!((0..request.len()).all(|length| Request::take(&mut &request[..length]).is_err()));
}
