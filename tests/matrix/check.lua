-- Has wrk ask for objects in turn, and compare each reply with its file. Arguments: DIRECTORY SIZE...
local threads, requests, bodies, turn = {}, {}, {}, 0
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  for index = 2, #arguments do
    local file = assert(io.open(arguments[1] .. "/" .. arguments[index], "rb"))
    bodies[file:read("*a")] = true
    file:close()
    table.insert(requests, wrk.format("GET", "/" .. arguments[index]))
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

-- wrk does not say which request a reply answers, so any of the objects will do. It keeps the start of a reply
-- that was cut short, and the next one then shows as too long.
function response(status, headers, body)
  if status == 200 and bodies[body] then return end
  wrong = wrong + 1
  if wrong > 3 then return end
  io.stderr:write(string.format("status %d, %d bytes for Content-Length %s, starting %q\n", status, #body,
    tostring(headers["Content-Length"]), body:sub(1, 20)))
end

function done(summary)
  for _, thread in ipairs(threads) do wrong = wrong + thread:get("wrong") end
  local errors = summary.errors
  print(string.format('{"bytes": %d, "replies": %d, "wrong": %d, "broken": %d, "late": %d}', summary.bytes,
    summary.requests, wrong, errors.connect + errors.read + errors.write, errors.timeout))
end
