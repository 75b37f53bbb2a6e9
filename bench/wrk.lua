-- Sends as many requests at a time as the first argument says, and prints plain totals.
function init(args)
  local batch = wrk.format():rep(tonumber(args[1]))
  request = function() return batch end
end

function done(summary, latency)
  local errors = summary.errors
  print(summary.requests, summary.duration, latency:percentile(99),
        errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
