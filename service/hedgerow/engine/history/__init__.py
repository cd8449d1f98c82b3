"""What a partition stores for people to look at: each tenant's curves and rejections, and an index of all tenants.

Learning never reads any of it. So a value that is damaged is left out, where any other would stop its tenant.
"""
