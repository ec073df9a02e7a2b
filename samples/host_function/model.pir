imported function prices {
  %items = input i64[n]
  %prices = result f32[n]
  return %prices
}

function main {
  %items = input i64[n]
  %counts = input f32[n]
  call prices(%items)
  %prices = result f32[n]
  %bill = compute f32[] () sum(i < n) %counts[i] * %prices[i]
  return %bill
}
