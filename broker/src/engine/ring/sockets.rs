//! The operations of sockets. No task holds a ticket for one: its stream is told of its end.

use std::os::fd::AsFd;
use std::rc::Rc;

use io_uring::opcode;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags};

use super::{Operation, Ring, fd};
use crate::engine::stream::Stream;

pub(super) enum Transfer {
    Watch,
    /// Into the spare capacity.
    Receive(Vec<u8>),
    Send(Vec<u8>),
}

impl Ring {
    /// Waits for input, an error or a hang-up.
    pub(in crate::engine) fn watch(&self, stream: Rc<Stream>) {
        let entry = opcode::PollAdd::new(fd(&stream), PollFlags::IN.bits().into()).build();
        // SAFETY: the operation holds the socket.
        unsafe { self.push(entry, Operation::Socket(stream, Transfer::Watch)) };
    }

    pub(in crate::engine) fn receive(&self, stream: Rc<Stream>, mut buffer: Vec<u8>) {
        let room = buffer.spare_capacity_mut();
        let entry = opcode::Recv::new(fd(&stream), room.as_mut_ptr().cast(), room.len() as u32);
        let operation = Operation::Socket(stream, Transfer::Receive(buffer));
        // SAFETY: the operation holds the socket and the buffer, whose bytes do not move with it.
        unsafe { self.push(entry.build(), operation) };
    }

    /// Sends what fits now. One that waited could hold a kernel worker for as long as its peer liked.
    pub(in crate::engine) fn send(&self, stream: Rc<Stream>, bytes: Vec<u8>) {
        let entry = opcode::Send::new(fd(&stream), bytes.as_ptr(), bytes.len() as u32)
            .flags(libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT);
        // SAFETY: the operation holds the socket and the bytes, which do not move with it.
        unsafe { self.push(entry.build(), Operation::Socket(stream, Transfer::Send(bytes))) };
    }
}

impl Transfer {
    /// # Safety
    ///
    /// `result` must be the kernel's, for this transfer.
    pub(super) unsafe fn complete(self, stream: Rc<Stream>, result: i32) {
        let count = usize::try_from(result).map_err(|_| Errno::from_raw_os_error(-result));
        match self {
            Self::Watch => stream.on_readable(),
            Self::Receive(mut buffer) => stream.on_received(count.map(|count| {
                // SAFETY: the kernel has filled that much of the spare capacity.
                unsafe { buffer.set_len(buffer.len() + count) };
                buffer
            })),
            Self::Send(bytes) => stream.on_sent(bytes, count.unwrap_or(0)),
        }
    }
}

/// Adds up to `limit` bytes to `buffer`, which has room for them, with a call of its own.
pub(in crate::engine) fn receive_now(
    socket: impl AsFd,
    buffer: &mut Vec<u8>,
    limit: usize,
) -> Result<usize, Errno> {
    let room = &mut buffer.spare_capacity_mut()[..limit];
    let count = net::recv(socket, room, RecvFlags::empty())?.0.0.len();
    // SAFETY: that much of the spare capacity has just been filled.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}
