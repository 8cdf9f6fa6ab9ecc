-- One new unit a request. Arguments: path, body, the greatest $number, a prefix for unit ids.
local path, body, numbers, prefix
local sent = 0

function init(args)
  path, body, numbers, prefix = args[1], args[2], tonumber(args[3]), args[4]
end

function request()
  sent = sent + 1
  local unit = string.format("%08x%s%08x", math.random(0, 2^31 - 1), prefix, sent)
  local fields = {
    unit = unit,
    variant = math.random() < 0.5 and "control" or "green",
    value = math.random() < 0.1 and "1" or "0",
    number = tostring(math.random(numbers)),
  }
  return wrk.format("POST", (path:gsub("%$(%a+)", fields)), nil, (body:gsub("%$(%a+)", fields)))
end

function done(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout
  print(string.format("%f %f %d",
    (summary.requests - summary.errors.status) / summary.duration * 1e6, latency:percentile(99) / 1e3, failed))
end
