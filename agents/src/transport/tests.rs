use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(60);

struct End(Router, Receiver<LinkEvent>);

impl End {
    fn new() -> Self {
        let (sender, events) = mpsc::channel();
        Self(
            Router::new(move |event, _| drop(sender.send(event))).unwrap(),
            events,
        )
    }

    fn next(&self) -> LinkEvent {
        self.1.recv_timeout(TIMEOUT).unwrap()
    }

    fn opened(&self) -> LinkId {
        match self.next() {
            LinkEvent::Opened(_, link) => link,
            other => panic!("{other:?}"),
        }
    }

    fn received(&self) -> (String, usize) {
        match self.next() {
            LinkEvent::Packet(_, packet) => (decode(&packet.header).unwrap(), packet.body.len()),
            other => panic!("{other:?}"),
        }
    }
}

struct Engine {
    end: End,
    listener: Listener,
    key: Key,
    mismatches: Receiver<String>,
}

fn at(port: u16) -> Address {
    format!("127.0.0.1:{port}").parse().unwrap()
}

impl Engine {
    fn new() -> Self {
        let (end, listener, key) = (
            End::new(),
            Listener::bind(&at(0)).unwrap(),
            Key::generate().unwrap(),
        );
        let (sender, mismatches) = mpsc::channel();
        let keys = Keys::default();
        keys.add(2, Key::generate().unwrap());
        keys.add(1, key.clone());
        let on_mismatch = move |text| sender.send(text).unwrap();
        listener
            .accept(keys, end.0.handle.clone(), on_mismatch)
            .unwrap();
        Self {
            end,
            listener,
            key,
            mismatches,
        }
    }

    /// A host that has called `port`, its link, and the engine's.
    fn host(&self, port: u16) -> (End, LinkId, LinkId) {
        let host = End::new();
        let secured = dial(&[at(port)], &self.key, &host.0.handle.greeting);
        host.0.handle.adopt(0, secured.unwrap());
        let (up, down) = (host.opened(), self.end.opened());
        (host, up, down)
    }

    /// What a stranger who says `bytes` hears before being shut out.
    fn stranger(&self, bytes: &[u8]) -> Vec<u8> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.listener.port)).unwrap();
        let (_, mut reply) = (stream.write_all(bytes), Vec::new());
        let _ = stream.read_to_end(&mut reply);
        reply
    }
}

/// Stands before `port`. Gives its own port, all that the caller says, and a way to say more.
fn eavesdrop(port: u16) -> (u16, Receiver<Vec<u8>>, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (own, (sender, said)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    let mut far = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let (mut back, spare) = (far.try_clone().unwrap(), far.try_clone().unwrap());
    thread::spawn(move || {
        let (mut near, _) = listener.accept().unwrap();
        let mut reply = near.try_clone().unwrap();
        thread::spawn(move || {
            let _ = std::io::copy(&mut back, &mut reply);
            reply.shutdown(Shutdown::Both)
        });
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = near.read(&mut buffer) {
            let _ = sender.send(buffer[..length].to_vec());
            let _ = far.write_all(&buffer[..length]);
        }
    });
    (own, said, spare)
}

#[test]
fn messages_of_any_size_arrive_in_order_and_all_before_the_end() {
    let engine = Engine::new();
    let (host, up, down) = engine.host(engine.listener.port);
    for bytes in [0, 1, 65_519, 65_520, 16 << 20] {
        host.0.handle.send_with(up, &"up", vec![7; bytes]);
        assert_eq!(engine.end.received(), ("up".into(), bytes));
    }
    (0..5000).for_each(|n| engine.end.0.handle.send(down, &n.to_string()));
    (0..5000).for_each(|n| assert_eq!(host.received().0, n.to_string()));
    drop(host);
    assert!(matches!(engine.end.next(), LinkEvent::Closed(1, link, _) if link == down));
}

#[test]
fn a_link_loses_and_repeats_nothing_when_its_connection_is_cut() {
    let engine = Engine::new();
    let (host, up, down) = engine.host(engine.listener.port);
    let redial = || {
        let secured = dial(
            &[at(engine.listener.port)],
            &engine.key,
            &host.0.handle.greeting,
        );
        let secured = secured.unwrap();
        let stream = secured.stream.handle();
        host.0.handle.adopt(0, secured);
        stream
    };
    let next = |end: &End| loop {
        match end.next() {
            LinkEvent::Disconnected(..) => {}
            LinkEvent::Packet(_, packet) => break (packet.header, packet.body.len()),
            other => panic!("{other:?}"),
        }
    };
    for round in 0..20 {
        let stream = redial();
        for n in 0..100 {
            host.0.handle.send_with(up, &(round, n), vec![7; 1000 * n]);
            engine.end.0.handle.send(down, &(round, n));
        }
        thread::sleep(Duration::from_micros(500 * round));
        stream.close("cut");
    }
    redial();
    for sent in (0..20).flat_map(|round| (0..100).map(move |n| (round, n))) {
        assert_eq!(next(&engine.end), (encode(&sent), 1000 * sent.1));
        assert_eq!(next(&host), (encode(&sent), 0));
    }

    // A link that one end has given up is not taken for the same link.
    redial().close("cut");
    thread::sleep(Duration::from_millis(200));
    engine.end.0.handle.close(down, "given up");
    while !matches!(engine.end.next(), LinkEvent::Closed(..)) {}
    redial();
    while !matches!(host.next(), LinkEvent::Closed(..)) {}
}

#[test]
fn what_is_overheard_can_be_neither_read_nor_replayed() {
    let engine = Engine::new();
    let (port, said, mut onward) = eavesdrop(engine.listener.port);
    let (host, up, _) = engine.host(port);
    host.0.handle.send(up, &"a well-kept secret");
    assert_eq!(engine.end.received().0, "a well-kept secret");
    let said: Vec<_> = said.try_iter().collect();
    assert!(!String::from_utf8_lossy(&said.concat()).contains("secret"));

    // On a new connection it earns the second message of the handshake, which it cannot read.
    assert!(engine.stranger(&said.concat()).len() < 200);
    host.0.handle.send(up, &"undisturbed");
    assert_eq!(engine.end.received().0, "undisturbed");

    // On the old one, it is no message, and the end of the connection.
    onward.write_all(said.last().unwrap()).unwrap();
    let LinkEvent::Disconnected(.., Disconnection { reason, .. }) = engine.end.next() else {
        panic!("a replay was heard");
    };
    assert!(reason.contains("altered or repeated"), "{reason}");
}

#[test]
fn strangers_get_nothing_and_keep_nobody_out() {
    let engine = Engine::new();
    let (port, greeting) = (engine.listener.port, End::new().0.handle.greeting.clone());
    let error = dial(&[at(port)], &Key::generate().unwrap(), &greeting).err();
    assert_eq!(
        error,
        Some(DialError {
            failures: format!("127.0.0.1:{port}: wrong key for this run"),
            was_refused: true
        })
    );
    assert_eq!(engine.stranger(b"GET / HTTP/1.1\r\n\r\n"), b"");
    assert_eq!(
        engine.stranger(&[b"\xF5hmr\xFF\xFF", &[0; 1 << 20][..]].concat()),
        b""
    );
    let idle = |_| TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut crowd: Vec<_> = (0..400).map(idle).collect();
    engine.host(port);
    assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0);
    assert!(engine.mismatches.try_recv().is_err());
}

#[test]
fn a_handshake_message_may_have_512_bytes() {
    let engine = Engine::new();
    let reply = |bytes: u16| {
        engine.stranger(&[b"\xF5hmr", &bytes.to_be_bytes()[..], &vec![9; bytes.into()]].concat())
    };
    // The first is read, and found to lack the key.
    assert_eq!([reply(512), reply(513)], [&b"\xF5hmr\0\0"[..], b""]);
}

#[test]
fn a_client_beyond_the_limit_displaces_only_the_oldest() {
    let engine = Engine::new();
    let call = |_| TcpStream::connect(("127.0.0.1", engine.listener.port)).unwrap();
    let room = 256.min(crate::process::raise_file_limit() / 8);
    let mut crowd: Vec<_> = (0..=room).map(call).collect();
    assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0);
    // The second is still heard, and told that it lacks the key.
    crowd[1].write_all(b"\xF5hmr\0\x01?").unwrap();
    assert_eq!(crowd[1].read(&mut [0]).unwrap(), 1);
}

#[test]
fn different_versions_both_say_so() {
    let engine = Engine::new();
    let mut greeting = End::new().0.handle.greeting.clone();
    greeting.version = "0.0.1".into();
    let DialError {
        failures: reason, ..
    } = dial(&[at(engine.listener.port)], &engine.key, &greeting)
        .err()
        .unwrap();
    let ours = crate::VERSION;
    assert!(reason.contains(&format!("side is hetmr {ours}, and this is hetmr 0.0.1")));
    let mismatch = engine.mismatches.recv_timeout(TIMEOUT).unwrap();
    assert!(mismatch.contains(&format!("side is hetmr 0.0.1, and this is hetmr {ours}")));
}

#[test]
fn a_shells_chatter_between_records_is_skipped() {
    let (near, far) = UnixStream::pair().unwrap();
    let (near, mut far, mut record) = (Stream::child(near), Stream::child(far), Vec::new());
    for chatter in [&b"Welcome!\n"[..], b"\xF5h\xF5", b""] {
        near.plain().write_all(chatter).unwrap();
        near.writer.record(b"\xF5hmr!").unwrap();
        far.reader.record(&mut record, 9).unwrap();
        assert_eq!(record, b"\xF5hmr!");
    }
}

#[test]
fn addresses_read_as_people_write_them() {
    let shown = |text: &str| text.parse::<Address>().map(|address| address.to_string());
    for same in ["lab1:7700", "[::1]:7700", "10.0.0.1:1"] {
        assert_eq!(shown(same).unwrap(), same);
    }
    for wide in ["7700", ":7700", "*:7700", "0.0.0.0:7700", "tcp://[::]:7700"] {
        assert_eq!(shown(wide).unwrap(), ":7700");
    }
    for bad in [
        "lab1",
        "lab1:",
        "lab1:70000",
        "::1:7700",
        "[x]:1",
        "a b:1",
        "$(x):1",
        "-a:1",
        "",
    ] {
        assert!(shown(bad).is_err(), "{bad}");
    }
}
