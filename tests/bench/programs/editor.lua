-- SPDX-License-Identifier: GPL-2.0-only
-- What a language server's client asks of Neovim's runtime.
local common = require("common")
local snippet, sync = require("vim.lsp._snippet"), require("vim.lsp.sync")
local util = require("vim.lsp.util")

local file = assert(io.open(vim.env.VIMRUNTIME .. "/lua/vim/uri.lua"))
local text = file:read("*a")
file:close()
local settings, namespace = { orders = common.orders(20) }, vim.api.nvim_create_namespace("bench")
local completions, diagnostics = {}, {}
for i, order in ipairs(common.orders(60)) do
  completions[i] = { label = order.customer, kind = i % 20 + 1, detail = order.city }
  diagnostics[i] = { lnum = i, col = 0, message = order.customer, severity = i % 4 + 1 }
end
vim.api.nvim_buf_set_lines(0, 0, -1, true, vim.split(text, "\n"))
vim.diagnostic.set(namespace, 0, diagnostics)

common.keep_running(function()
  local before = vim.split(text, "\n", { plain = true })
  local after = vim.deepcopy(before)
  for i = 1, #before - 1, 3 do
    after[i] = before[i] .. " -- edited"
    sync.compute_diff(before, after, i - 1, i, i, "utf-16", "\n")
  end
  local merged = vim.tbl_deep_extend("force", vim.deepcopy(settings), { log = { level = 2 } })
  assert(vim.deep_equal(merged.orders, settings.orders))
  snippet.parse("for ${1:i} = ${2:1}, ${3|count,#list|} do\n\t$0\nend")
  util.text_document_completion_list_to_complete_items(completions, "customer")
  vim.diagnostic.toqflist(vim.diagnostic.get(0, { severity = { min = 2 } }))
  vim.uri_to_fname(vim.uri_from_fname("/home/someone/my project/init.lua"))
end)
