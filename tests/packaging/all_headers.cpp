// A second translation unit, which must neither warn nor clash with the first.

#include <rondo/cluster.hpp>
#include <rondo/http.hpp>
#include <rondo/rondo.hpp>
#include <rondo/sim.hpp>
#include <rondo/websocket.hpp>

void run_an_empty_loop() { rondo::run(rondo::immediate); }
