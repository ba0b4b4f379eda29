-- SPDX-License-Identifier: GPL-2.0-only
-- Numeric kernels over FFI arrays: a filter, a Fourier transform and a small neural network.
local common, bit, ffi = require("common"), require("bit"), require("ffi")

local BITS, HIDDEN, BANDS = 10, 32, 64
local SIZE = 2 ^ BITS
local samples = ffi.new("float[?]", SIZE)
local spectrum = ffi.new(ffi.typeof("struct { double re, im; }[?]"), SIZE)
local bands, hidden = ffi.new("double[?]", BANDS), ffi.new("double[?]", HIDDEN)
local weights = ffi.new("double[?]", HIDDEN * BANDS)
local filter = { b0 = 0.2, b1 = 0.4, b2 = 0.2, a1 = -0.37, a2 = 0.2, z1 = 0, z2 = 0 }

local function biquad(f, input)
  local output = f.b0 * input + f.z1
  f.z1 = f.b1 * input - f.a1 * output + f.z2
  f.z2 = f.b2 * input - f.a2 * output
  return output
end

local function window(i)
  return 0.5 - 0.5 * math.cos(2 * math.pi * i / SIZE)
end

local function reversed(index)
  local result = 0
  for _ = 1, BITS do
    result = bit.bor(bit.lshift(result, 1), bit.band(index, 1))
    index = bit.rshift(index, 1)
  end
  return result
end

local function butterfly(a, b, cosine, sine)
  local re = b.re * cosine - b.im * sine
  local im = b.re * sine + b.im * cosine
  b.re, b.im = a.re - re, a.im - im
  a.re, a.im = a.re + re, a.im + im
end

local function transform()
  for i = 0, SIZE - 1 do
    local bin = spectrum[reversed(i)]
    bin.re, bin.im = samples[i] * window(i), 0
  end
  for stage = 0, BITS - 1 do
    local half = bit.lshift(1, stage)
    for k = 0, half - 1 do
      local angle = -math.pi * k / half
      local cosine, sine = math.cos(angle), math.sin(angle)
      for i = k, SIZE - 1, 2 * half do
        butterfly(spectrum[i], spectrum[i + half], cosine, sine)
      end
    end
  end
end

local function power(bin)
  return bin.re * bin.re + bin.im * bin.im
end

local function sigmoid(x)
  return 1 / (1 + math.exp(-x))
end

local function learn(target)
  for unit = 0, HIDDEN - 1 do
    local row, sum = weights + unit * BANDS, 0
    for band = 0, BANDS - 1 do
      sum = sum + row[band] * bands[band]
    end
    hidden[unit] = sigmoid(sum)
    local slope = (target - hidden[unit]) * hidden[unit] * (1 - hidden[unit])
    for band = 0, BANDS - 1 do
      row[band] = row[band] + 0.01 * slope * bands[band]
    end
  end
end

common.keep_running(function()
  for i = 0, SIZE - 1 do
    samples[i] = biquad(filter, math.random() - 0.5)
  end
  transform()
  for band = 0, BANDS - 1 do
    bands[band] = math.log(1 + power(spectrum[band * 8]))
  end
  learn(math.random())
end)
