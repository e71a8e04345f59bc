//! A private network: each host in a namespace of its own, around a router that can drop packets.
//!
//! Packets are dropped on the way and not at their source, where the sender's kernel would know.
//! The namespaces have no names and no link to the machine's, so they end with this process.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};

use crate::tool;

/// The host of this process and its clients. A node's host is its id.
pub const CLIENTS: i32 = 0;

/// From the block that RFC 5737 keeps for examples.
const SUBNET: &str = "192.0.2.0/24";
const ROUTER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 254);

pub fn address_of(host: i32) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, 100 + host as u8)
}

/// The packets from one host to another: all, or those for one TCP port.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub from: i32,
    pub to: i32,
    pub port: Option<u16>,
}

impl Flow {
    /// Deleting a rule takes the first that matches in all that is named, so each sort of flow has
    /// a priority of its own.
    fn rule(self) -> String {
        let (from, to) = (address_of(self.from), address_of(self.to));
        let sort = match self.port {
            None => "priority 1".into(),
            Some(port) => format!("priority 2 ipproto 6 dport {port}"),
        };
        format!("from {from} to {to} {sort} blackhole protocol static")
    }
}

pub struct Network {
    router: File,
    hosts: Vec<File>,
}

impl Network {
    /// Moves the calling thread, and all that it starts from now on, to the host [`CLIENTS`].
    /// Without root's rights it must be the only thread.
    pub fn new(nodes: i32) -> Result<Self> {
        let router = new_namespace()?;
        fs::write("/proc/sys/net/ipv4/ip_forward", "1").context("cannot turn on forwarding")?;
        let hosts = (CLIENTS..=nodes).map(|_| new_namespace()).collect::<Result<_>>()?;
        let network = Self { router, hosts };
        (CLIENTS..=nodes).try_for_each(|host| network.connect(host))?;
        Ok(network)
    }

    fn connect(&self, host: i32) -> Result<()> {
        let (address, descriptor) = (address_of(host), self.hosts[host as usize].as_raw_fd());
        let namespace = format!("/proc/{}/fd/{descriptor}", std::process::id());
        self.within(&self.router, || {
            ip(&format!("link add name to{host} type veth peer name eth0 netns {namespace}"))?;
            ip(&format!("address add {ROUTER} peer {address} dev to{host}"))?;
            ip(&format!("link set to{host} up"))
        })?;
        self.on(host, || {
            ip(&format!("address add {address} peer {ROUTER} dev eth0"))?;
            ip("link set lo up")?;
            ip("link set eth0 up")?;
            ip(&format!("route add {SUBNET} via {ROUTER}"))
        })
    }

    /// A process that `work` starts stays on `host`.
    pub fn on<T>(&self, host: i32, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.within(&self.hosts[host as usize], work)
    }

    fn within<T>(&self, namespace: &File, work: impl FnOnce() -> Result<T>) -> Result<T> {
        setns(namespace.as_fd(), CloneFlags::CLONE_NEWNET)?;
        let outcome = work();
        setns(self.hosts[CLIENTS as usize].as_fd(), CloneFlags::CLONE_NEWNET)?;
        outcome
    }

    /// Drops all packets between `host` and each of `others`, without a word to either.
    pub fn cut(&self, host: i32, others: &[i32]) -> Result<()> {
        let mut pairs = others.iter().flat_map(|&other| [(host, other), (other, host)]);
        pairs.try_for_each(|(from, to)| self.block(Flow { from, to, port: None }))
    }

    pub fn block(&self, flow: Flow) -> Result<()> {
        self.within(&self.router, || ip(&format!("rule add {}", flow.rule())))
    }

    pub fn unblock(&self, flow: Flow) -> Result<()> {
        self.within(&self.router, || ip(&format!("rule delete {}", flow.rule())))
    }

    pub fn mend(&self) -> Result<()> {
        self.within(&self.router, || ip("rule flush protocol static"))
    }
}

/// Creates a network namespace, and moves the calling thread into it.
fn new_namespace() -> Result<File> {
    let created = match unshare(CloneFlags::CLONE_NEWNET) {
        Err(Errno::EPERM) => become_root().and_then(|()| Ok(unshare(CloneFlags::CLONE_NEWNET)?)),
        other => other.map_err(Into::into),
    };
    created.context("cannot create a network namespace: that takes root, or user namespaces")?;
    Ok(File::open("/proc/thread-self/ns/net")?)
}

/// Only within a new user namespace, which gives rights over nothing that exists already.
fn become_root() -> Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("0 {group} 1"))?)
}

fn ip(arguments: &str) -> Result<()> {
    tool::run("ip", arguments.split(' ')).context("cannot set up the network with iproute2")
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::net::{TcpListener, TcpStream};
    use std::process::Command;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_cut_is_silent_and_drops_only_the_packets_named() {
        if !rustix::process::geteuid().is_root() {
            // A test is not its process's only thread, so it cannot enter a user namespace itself.
            let mut again = Command::new("unshare");
            again.arg("--map-root-user").arg(std::env::current_exe().unwrap());
            again.args(["--exact", std::thread::current().name().unwrap()]);
            return assert!(again.status().unwrap().success());
        }
        let network = Network::new(2).unwrap();
        let listener = network.on(1, || Ok(TcpListener::bind((address_of(1), 0))?)).unwrap();
        let connect = |from, patience| {
            let attempt = || Ok(TcpStream::connect_timeout(&listener.local_addr()?, patience));
            network.on(from, attempt).unwrap().map(drop).map_err(|error| error.kind())
        };
        let (ample, brief) = (Duration::from_secs(60), Duration::from_millis(200));
        assert_eq!(connect(2, ample), Ok(()));
        network.cut(1, &[2]).unwrap();
        assert_eq!(connect(2, brief), Err(ErrorKind::TimedOut));
        assert_eq!(connect(CLIENTS, ample), Ok(()));
        network.mend().unwrap();
        assert_eq!(connect(2, ample), Ok(()));

        let port = Some(listener.local_addr().unwrap().port());
        let (there, back) = (Flow { from: 2, to: 1, port }, Flow { from: 1, to: 2, port });
        let all_back = Flow { port: None, ..back };
        [back, all_back].into_iter().try_for_each(|flow| network.block(flow)).unwrap();
        assert_eq!(connect(2, brief), Err(ErrorKind::TimedOut));
        network.unblock(all_back).unwrap();
        assert_eq!(connect(2, ample), Ok(()));
        network.block(there).unwrap();
        assert_eq!(connect(2, brief), Err(ErrorKind::TimedOut));
    }
}
