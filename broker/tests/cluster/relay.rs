//! A relay in front of a port, which can fall silent.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, RwLock};
use std::thread;

pub struct Relay {
    pub address: SocketAddr,
    open: Arc<RwLock<()>>,
}

impl Relay {
    /// Its threads end with the tests.
    pub fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), open: Arc::default() };
        let open = relay.open.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(target) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, open) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), open.clone());
                    thread::spawn(move || carry(from, to, &open));
                }
            }
        });
        relay
    }

    /// Carries nothing until the result is dropped.
    pub fn silence(&self) -> impl Sized {
        self.open.write().unwrap()
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, open: &RwLock<()>) {
    let mut buffer = [0; 16 << 10];
    _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        drop(open.read());
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    _ = to.shutdown(Shutdown::Both);
}
