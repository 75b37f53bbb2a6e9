//! Tokio and hyper on one thread: `tokio_peer serve`, or a workload with the sizes of workload.hpp.

use hyper::{body, server::conn::Http, service::service_fn, Body, Client, Response, Uri};
use std::convert::Infallible;
use tokio::io::{AsyncBufReadExt, BufReader};

const MESSAGES: u64 = 1_000_000;
const LINES: u64 = 2_000_000;
const REQUESTS: u64 = 32_000;
const REQUESTS_IN_FLIGHT: u64 = 32;

fn cpu_nanoseconds() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 * 1e9 + now.tv_nsec as f64
}

async fn serve() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("listening on {}", listener.local_addr().unwrap());
    let hello = service_fn(|_| async {
        let head = Response::builder().header("Content-Type", "text/plain");
        Ok::<_, Infallible>(head.body(Body::from("Hello, World!")).unwrap())
    });
    loop {
        let (peer, _) = listener.accept().await.unwrap();
        peer.set_nodelay(true).unwrap();
        tokio::spawn(Http::new().pipeline_flush(true).serve_connection(peer, hello));
    }
}

async fn receive_from_thread() -> u64 {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(64);
    std::thread::spawn(move || (0..MESSAGES).for_each(|each| sender.blocking_send(each).unwrap()));
    let mut done = 0;
    while let Some(number) = receiver.recv().await {
        done += u64::from(number == done);
    }
    done
}

async fn read_lines() -> u64 {
    let (near, mut far) = std::os::unix::net::UnixStream::pair().unwrap();
    std::thread::spawn(move || {
        let block = ("x".repeat(39) + "\n").repeat(1000);
        (0..LINES / 1000).for_each(|_| std::io::Write::write_all(&mut far, block.as_bytes()).unwrap())
    });
    near.set_nonblocking(true).unwrap();
    let near = tokio::net::UnixStream::from_std(near).unwrap();
    let mut lines = BufReader::with_capacity(64 << 10, near).lines();
    let mut done = 0;
    while let Some(line) = lines.next_line().await.unwrap() {
        done += u64::from(line.len() == 39);
    }
    done
}

async fn fetch_all() -> u64 {
    let url: Uri = std::env::var("BENCH_URL").unwrap().parse().unwrap();
    let client = Client::new();
    let fetch_some = |client: Client<_>, url: Uri| async move {
        let mut done = 0;
        for _ in 0..REQUESTS / REQUESTS_IN_FLIGHT {
            let response = client.get(url.clone()).await.unwrap();
            done += u64::from(body::to_bytes(response.into_body()).await.unwrap().len() == 13);
        }
        done
    };
    let tasks: Vec<_> = (0..REQUESTS_IN_FLIGHT)
        .map(|_| tokio::spawn(fetch_some(client.clone(), url.clone())))
        .collect();
    let mut done = 0;
    for task in tasks {
        done += task.await.unwrap();
    }
    done
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let started = cpu_nanoseconds();
    let (done, expected) = match std::env::args().nth(1).as_deref() {
        Some("serve") => return runtime.block_on(serve()),
        Some("thread-channel") => (runtime.block_on(receive_from_thread()), MESSAGES),
        Some("read-line") => (runtime.block_on(read_lines()), LINES),
        Some("client") => (runtime.block_on(fetch_all()), REQUESTS),
        _ => panic!("usage: tokio_peer serve | thread-channel | read-line | client"),
    };
    assert_eq!(done, expected);
    println!("{:.2} ns per operation", (cpu_nanoseconds() - started) / done as f64);
}
