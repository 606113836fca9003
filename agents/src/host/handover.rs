//! How a new login reaches the host that an earlier login left running.
//!
//! The host listens at an abstract socket, whose name stands for one machine of one run. The newcomer
//! passes it its standard input and output, with the link that the engine wants to continue with. If
//! that is not the host's link, the host is left over from an engine that has ended, and exits before
//! the newcomer takes its place. Each side deals only with processes of its own user.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::thread;
use crate::transport::{Key, LinkId, RouterHandle, SecureStream, Stream};

const RETRY: Duration = Duration::from_millis(20);
const TRIES: u32 = 50;

/// What became of a process's standard input and output.
pub(super) enum Arrival {
    /// An earlier process took them, and has finished with them.
    HandedOver,
    /// They are its own. Later logins come to this socket, unless another user has taken its name.
    First(Option<UnixListener>),
}

/// Looks for the process that has `session`, and offers it to continue with `link`.
pub(super) fn arrive(session: &str, link: Option<LinkId>) -> io::Result<Arrival> {
    let address = SocketAddr::from_abstract_name(format!("hetmr-{session}"))?;
    for _ in 0..TRIES {
        match UnixListener::bind_addr(&address) {
            Ok(listener) => return Ok(Arrival::First(Some(listener))),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            Err(_) => break,
        }
        match UnixStream::connect_addr(&address) {
            Ok(earlier) if !is_own(&earlier) => break,
            Ok(earlier) if offer(&earlier, link).unwrap_or(false) => {
                return Ok(Arrival::HandedOver);
            }
            _ => std::thread::sleep(RETRY),
        }
    }
    Ok(Arrival::First(None))
}

/// Returns when the earlier process hangs up, and says whether it had taken the offer.
fn offer(mut earlier: &UnixStream, link: Option<LinkId>) -> io::Result<bool> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let ends = [rustix::stdio::stdin(), rustix::stdio::stdout()];
    control.push(SendAncillaryMessage::ScmRights(&ends));
    let link = link.map_or(0, |link| link.0).to_be_bytes();
    net::sendmsg(
        earlier,
        &[IoSlice::new(&link)],
        &mut control,
        SendFlags::NOSIGNAL,
    )?;
    Ok(earlier.read_to_end(&mut Vec::new())? > 0)
}

/// Gives the streams of newcomers to `router`, for its `link` to the engine.
pub(super) fn listen(
    listener: UnixListener,
    router: RouterHandle,
    tag: u64,
    link: LinkId,
) -> io::Result<()> {
    let take = move |mut newcomer: UnixStream| -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let (mut control, mut wanted) = (RecvAncillaryBuffer::new(&mut space), [0; 8]);
        let buffers = &mut [IoSliceMut::new(&mut wanted)];
        net::recvmsg(&newcomer, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let Some(RecvAncillaryMessage::ScmRights(mut ends)) = control.drain().next() else {
            return Ok(());
        };
        let (Some(input), Some(output)) = (ends.next(), ends.next()) else {
            return Ok(());
        };
        if u64::from_be_bytes(wanted) != router.greeting.routing_id {
            router.close(link, "another engine has taken its place");
            // The newcomer waits until this process has exited.
            std::mem::forget(newcomer);
            return Ok(());
        }
        newcomer.write_all(&[1])?;
        let stream = Stream::parent(input, output).holding(newcomer.into());
        let secured = SecureStream::initiate(stream, &Key::NONE, &router.greeting);
        router.adopt(tag, secured.map_err(io::Error::other)?);
        Ok(())
    };
    let serve = move || {
        for newcomer in listener.incoming() {
            match newcomer {
                // The engine tries again.
                Ok(newcomer) if is_own(&newcomer) => drop(take(newcomer)),
                _ => std::thread::sleep(RETRY),
            }
        }
    };
    thread::spawn("handover", serve).map(drop)
}

fn is_own(socket: &UnixStream) -> bool {
    net::sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}
