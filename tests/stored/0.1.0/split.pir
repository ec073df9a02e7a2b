function main {
  %x = input f32[1, 1024]
  %w = parameter f32[1024, 4096]
  %v = parameter f32[4096, 1024]
  %up = compute f32[1, 4096] (i, j) sum(k < 1024) %x[0, k] * %w[k, j]
  %down = compute f32[1, 1024] (i, j) sum(k < 4096) max(%up[0, k], 0.0) * %v[k, j]
  return %down
}
