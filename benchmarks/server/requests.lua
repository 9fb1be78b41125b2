-- For wrk: ask for each line of a file in turn, and stop after a number of replies if one is given.
local requests, sent, left = {}, 0, nil

function init(arguments)
  for line in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("GET", line)
  end
  left = tonumber(arguments[2])
  if not left then response = nil end
end

function request()
  sent = sent % #requests + 1
  return requests[sent]
end

function response()
  left = left - 1
  if left == 0 then
    io.stderr:write("enough\n")
    wrk.thread:stop()
  end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("%d %d %d", summary.requests, failed, summary.duration))
end
