-- SPDX-License-Identifier: GPL-2.0-only
-- The modules that a recent Neovim holds in its program as stripped bytecode, and some from disk.
local common = require("common")

local settings = { orders = common.orders(20) }

common.keep_running(function()
  local text = vim.inspect(vim.tbl_deep_extend("force", vim.deepcopy(settings), { level = 2 }))
  local lines = vim.tbl_map(vim.trim, vim.split(text, "\n", { trimempty = true }))
  assert(vim.deep_equal(vim.tbl_filter(function(line) return #line > 0 end, lines), lines))
  vim.iter(lines):filter(function(line) return vim.startswith(line, "city") end):totable()
  vim.text.indent(2, text)
  for _, name in ipairs({ "init.lua", "Makefile", "a/b.tar", "x.h", ".bashrc" }) do
    vim.filetype.match({ filename = vim.fs.normalize(vim.fs.joinpath("~/src/../lib", name)) })
    vim.keymap.set("n", "<leader>x", name, { desc = vim.fs.basename(vim.fs.dirname(name)) })
    vim.opt.wildignore = { name }
    vim.opt.wildignore:append("*.o")
    vim.version.parse("1.2.3-" .. #name)
  end
end)
